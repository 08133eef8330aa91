{{- /* The CRD is a template, and not in crds/, so that an upgrade installs it and an uninstall removes it. */ -}}
{{- if .Values.teams.enabled }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: keptvolumes.holdfast.dev
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
  annotations:
    holdfast.dev/config: {{ .Release.Namespace }}/{{ include "holdfast.name" . }}
spec:
  group: holdfast.dev
  scope: Namespaced
  names: {kind: KeptVolume, listKind: KeptVolumeList, plural: keptvolumes, singular: keptvolume, shortNames: [kept]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Claim, type: string, jsonPath: .status.claim}
        - {name: Size, type: string, jsonPath: .status.size}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: By, type: string, jsonPath: .status.keptBy}
        - {name: Kept, type: date, jsonPath: .status.keptAt}
        - {name: Expires, type: string, jsonPath: .status.expiresAt}
        - {name: Message, type: string, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            A KeptVolume shows a PersistentVolume that Holdfast keeps for a claim of this namespace, and is the place to
            ask for its restore, its purge or more time. It has the volume's name, and only Holdfast makes one. Deleting it destroys
            nothing.
          properties:
            spec:
              type: object
              description: What you ask for. Holdfast takes a request off again if it refuses it, and says why in the status.
              properties:
                restoreAs:
                  type: string
                  maxLength: 253
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                  description: >-
                    Gives the volume to the next claim of this name. Then apply your manifests again. If a claim has
                    the name now, its disk is kept too, and deleting that claim is up to you. Remove the field to call
                    the restore off.
                keepFor:
                  type: string
                  maxLength: 32
                  description: >-
                    Keeps the disk for this long from now, such as 48h, but at most for the namespace's retention from the
                    deletion.
                dismiss:
                  type: boolean
                  description: >-
                    Says that the loss was meant. The disk stays until its deadline, raises no alert, and never comes back by
                    itself.
                purge:
                  type: boolean
                  description: Destroys the disk now, which cannot be undone. The state must be kept.
            status:
              type: object
              description: What Holdfast has on record.
              properties:
                claim: {type: string, description: The name of the claim that the volume belonged to.}
                size: {type: string, description: The volume's capacity.}
                state:
                  type: string
                  description: >-
                    ahead (its claim is live), bound (its claim is going), kept (it is expiring), held (the same, but
                    its volume is terminating), restoring, or retained (it never expires).
                keptBy: {type: string, description: Who deleted the claim.}
                keptAt: {type: string, format: date-time, description: When the volume was kept.}
                expiresAt: {type: string, format: date-time, description: When the disk is destroyed.}
                reason: {type: string, description: Why the volume was kept.}
                message: {type: string, description: "What your request waits for, or why it was refused."}
                refused: {type: boolean, description: Whether the last request was refused.}
                volume: {type: string, description: What the holdfast commands read of the volume. Its form may change.}
{{- end }}
