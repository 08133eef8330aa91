{{- if .Values.teams.enabled }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: diskrequests.holdfast.dev
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
spec:
  group: holdfast.dev
  scope: Namespaced
  names: {kind: DiskRequest, listKind: DiskRequestList, plural: diskrequests, singular: diskrequest}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Refused, type: boolean, jsonPath: .status.refused}
        - {name: Message, type: string, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            A DiskRequest asks Holdfast for something that has no KeptVolume to ask on. The holdfast commands make one where
            they need it. Holdfast answers in the status, and removes it after a minute.
          required: [spec]
          properties:
            spec:
              type: object
              description: Exactly one request.
              minProperties: 1
              maxProperties: 1
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: a request cannot be changed}
              properties:
                keep:
                  type: object
                  description: Keeps the disk of a claim that is about to be removed. That is undone if the claim stays.
                  required: [claim, uid, purpose, reason]
                  properties:
                    claim: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'}
                    uid: {type: string, maxLength: 64}
                    purpose: {type: string, enum: [Restore, Replace]}
                    reason: {type: string, maxLength: 1024}
                restoreSecrets:
                  type: object
                  description: >-
                    Puts back the Secrets that the disks of these live claims were used with. If secrets names any, only those,
                    even if they may have been rotated.
                  required: [claims, secrets]
                  properties:
                    claims: {type: array, maxItems: 5000, items: {type: string, maxLength: 253}}
                    secrets: {type: array, maxItems: 500, items: {type: string, maxLength: 253}}
                show:
                  type: object
                  description: Is answered once every kept disk of the namespace has its KeptVolume.
            status:
              type: object
              description: Absent until Holdfast has answered.
              properties:
                refused: {type: boolean}
                message: {type: string, description: "Why it was refused, or else what is left for you to do."}
{{- end }}
