apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "holdfast.clusterMetadata" (list . "") | nindent 2 }}
  annotations:
    holdfast.dev/config: {{ .Release.Namespace }}/{{ include "holdfast.name" . }}
    {{- include "holdfast.webhook.annotations" . | nindent 4 }}
webhooks:
  # An approval is written, changed or copied. Holdfast stamps it with who and when.
  - name: approvals.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/mutate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [CREATE, UPDATE], resources: [persistentvolumeclaims, persistentvolumeclaims/status]}
      {{- if .Values.webhook.mutateVolumes }}
      - {apiGroups: [""], apiVersions: [v1], scope: Cluster, operations: [CREATE, UPDATE], resources: [persistentvolumes, persistentvolumes/status]}
      {{- end }}
    {{- include "holdfast.webhook.namespaces" (list .) | nindent 4 }}
    matchConditions:
      - name: approval-changes
        expression: >-
          object != null
          && ['holdfast.dev/approve-deletion', 'holdfast.dev/approved-by', 'holdfast.dev/approved-at'].exists(k,
          object.?metadata.?annotations[?k].orValue('')
          != (oldObject == null ? '' : oldObject.?metadata.?annotations[?k].orValue('')))
      - name: not-excluded
        expression: >-
          {{- include "holdfast.cel.isNotExcluded" (list . "object") | nindent 10 }}

  # A pod is created where a terminating claim only draws a warning; Holdfast marks it. So `enforce` costs one review.
  - name: mark-pods.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/mutate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.podTimeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [CREATE], resources: [pods]}
    {{- if eq (include "holdfast.action" (list . "claim-terminating")) "warn" }}
    {{- include "holdfast.webhook.namespaces" (list . "enforce" "warn") | nindent 4 }}
    {{- else }}
    {{- include "holdfast.webhook.namespaces" (list . "warn") | nindent 4 }}
    {{- end }}
    reinvocationPolicy: IfNeeded
    matchConditions:
      {{- if eq (include "holdfast.action" (list . "claim-terminating")) "off" }}
      {{- include "holdfast.webhook.disabled" . | nindent 6 }}
      {{- else }}
      - name: has-a-claim
        expression: >-
          {{- include "holdfast.cel.podHasClaim" . | nindent 10 }}
      {{- end }}

  # Someone changes what a KeptVolume asks for, or makes a DiskRequest. Holdfast stamps it with who and when.
  - name: requests.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/mutate/requests") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.podTimeoutSeconds }}
    rules:
      - {apiGroups: [holdfast.dev], apiVersions: [v1alpha1], scope: Namespaced, operations: [UPDATE], resources: [keptvolumes]}
      - {apiGroups: [holdfast.dev], apiVersions: [v1alpha1], scope: Namespaced, operations: [CREATE], resources: [diskrequests]}
    {{- include "holdfast.webhook.namespaces" (list .) | nindent 4 }}
    matchConditions:
      - name: request-changes
        expression: >-
          object != null && (oldObject == null
          || object.?spec.?restoreAs.orValue('') != oldObject.?spec.?restoreAs.orValue('')
          || object.?spec.?keepFor.orValue('') != oldObject.?spec.?keepFor.orValue('')
          || object.?spec.?dismiss.orValue(false) != oldObject.?spec.?dismiss.orValue(false)
          || object.?spec.?purge.orValue(false) != oldObject.?spec.?purge.orValue(false)
          || object.?metadata.?annotations[?'holdfast.dev/request'].orValue('')
          != oldObject.?metadata.?annotations[?'holdfast.dev/request'].orValue(''))
      - name: not-holdfast
        expression: >-
          {{- include "holdfast.cel.isNotHoldfast" . | nindent 10 }}

  # A claim is created. If a kept disk is to come back under its name, it gets the name of that volume. It is reviewed
  # again if a later webhook changes it, since its class or size may then be another.
  - name: restored-claims.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/mutate/claims") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.podTimeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [CREATE], resources: [persistentvolumeclaims]}
    {{- include "holdfast.webhook.namespaces" (list .) | nindent 4 }}
    reinvocationPolicy: IfNeeded

  # A namespace is created, or someone writes its stamp. One that a deployer makes again is stamped with the UID of the
  # earlier one, so that its disks can return. Any other stamp is taken off.
  - name: namespaces.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/mutate/namespaces") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.podTimeoutSeconds }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        scope: Cluster
        operations: [CREATE, UPDATE]
        resources: [namespaces, namespaces/status, namespaces/finalize]
    {{- include "holdfast.webhook.namespaces" (list .) | nindent 4 }}
    matchConditions:
      - name: is-new-or-stamped
        expression: >-
          object != null && (oldObject == null
          || !(object.?metadata.?annotations[?'holdfast.dev/earlier-namespaces'].orValue('')
          in ['', oldObject.?metadata.?annotations[?'holdfast.dev/earlier-namespaces'].orValue('')]))

  # An update changes a StatefulSet's claim templates, which Kubernetes is about to refuse. Holdfast only adds a warning,
  # with the command that works.
  - name: templates.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/mutate/templates") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.podTimeoutSeconds }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], scope: Namespaced, operations: [UPDATE], resources: [statefulsets]}
    {{- include "holdfast.webhook.namespaces" (list . "enforce" "warn") | nindent 4 }}
    matchConditions:
      - name: changes-a-template
        expression: >-
          object != null && oldObject != null
          && object.?spec.?volumeClaimTemplates.orValue([]).map(t, [t.?metadata.orValue({}), t.?spec.orValue({})])
          != oldObject.?spec.?volumeClaimTemplates.orValue([]).map(t, [t.?metadata.orValue({}), t.?spec.orValue({})])
