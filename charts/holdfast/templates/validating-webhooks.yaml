{{- /* No two webhooks match the same request, so each is judged once. The last one only looks at labels. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "holdfast.clusterMetadata" (list . "") | nindent 2 }}
  annotations:
    holdfast.dev/config: {{ .Release.Namespace }}/{{ include "holdfast.name" . }}
    holdfast.dev/account: system:serviceaccount:{{ .Release.Namespace }}:{{ include "holdfast.name" . }}
    holdfast.dev/backstop: {{ .Values.backstop.enabled | quote }}
    {{- include "holdfast.webhook.annotations" . | nindent 4 }}
webhooks:
  # A person or tool deletes a claim where the mode is enforce. Fails closed.
  # The path tells Holdfast the mode, should it be unable to read the namespace.
  - name: claims.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate/enforced") | nindent 4 }}
    failurePolicy: {{ include "holdfast.failurePolicy.claims" . }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [persistentvolumeclaims]}
    {{- include "holdfast.webhook.namespaces" (list . "enforce") | nindent 4 }}
    matchConditions:
      - name: by-a-person
        expression: >-
          {{- include "holdfast.cel.isPerson" . | nindent 10 }}
      - name: not-labelled
        expression: >-
          {{- include "holdfast.cel.isNotForProtected" . | nindent 10 }}
      - name: not-terminating
        expression: >-
          {{- include "holdfast.cel.isLive" . | nindent 10 }}

  # The same by the control plane or an exempt user, who must never be held up.
  - name: claims-trusted.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate/enforced") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [persistentvolumeclaims]}
    {{- include "holdfast.webhook.namespaces" (list . "enforce") | nindent 4 }}
    matchConditions:
      - name: not-emptying-a-namespace
        expression: >-
          {{- include "holdfast.cel.isNotEmptyingNamespace" . | nindent 10 }}
      - name: control-plane-or-exempt
        expression: >-
          {{- include "holdfast.cel.isNotPerson" . | nindent 10 }}
      - name: not-terminating
        expression: >-
          {{- include "holdfast.cel.isLive" . | nindent 10 }}

  # Anyone deletes a claim in another mode. In a namespace labelled off, only `protected` still holds.
  - name: claims-lenient.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate/lenient") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [persistentvolumeclaims]}
    {{- if eq (include "holdfast.mode" .) "off" }}
    {{- include "holdfast.webhook.namespaces" (list . "warn" "audit") | nindent 4 }}
    {{- else }}
    {{- include "holdfast.webhook.namespaces" (list . "warn" "audit" "off") | nindent 4 }}
    {{- end }}
    matchConditions:
      - name: not-emptying-a-namespace
        expression: >-
          {{- include "holdfast.cel.isNotEmptyingNamespace" . | nindent 10 }}
      - name: not-labelled
        expression: >-
          {{- include "holdfast.cel.isNotForProtected" . | nindent 10 }}
      - name: not-terminating
        expression: >-
          {{- include "holdfast.cel.isLive" . | nindent 10 }}

  # The namespace controller deletes a namespace's claims, one after the other, so a replica that hangs would cost it
  # the whole timeout for each. Their disks are kept at the namespace's own review, or held by the backstop.
  - name: claims-of-namespace.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate/lenient") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ min 2 .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [persistentvolumeclaims]}
    {{- include "holdfast.webhook.protectableNamespaces" . | nindent 4 }}
    matchConditions:
      - name: emptying-a-namespace
        expression: >-
          {{- include "holdfast.cel.isEmptyingNamespace" . | nindent 10 }}
      - name: not-terminating
        expression: >-
          {{- include "holdfast.cel.isLive" . | nindent 10 }}

  # A person or tool deletes something that is itself labelled protected. Fails closed in every namespace.
  # Where it would not fail closed it is disabled, and the other webhooks take its requests.
  - name: protected.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: {{ include "holdfast.failurePolicy.protected" . }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [persistentvolumeclaims]}
      - {apiGroups: [""], apiVersions: [v1], scope: Cluster, operations: [DELETE], resources: [namespaces]}
      - {apiGroups: [apps], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [statefulsets]}
      {{- include "holdfast.webhook.workloadRules" (list . "DELETE") | trim | nindent 6 }}
    {{- include "holdfast.webhook.namespaces" (list .) | nindent 4 }}
    objectSelector:
      matchLabels: {holdfast.dev/protect: "true"}
    matchConditions:
      {{- if ne (include "holdfast.failurePolicy.protected" .) "Fail" }}
      {{- include "holdfast.webhook.disabled" . | nindent 6 }}
      {{- else }}
      - name: by-a-person
        expression: >-
          {{- include "holdfast.cel.isPerson" . | nindent 10 }}
      - name: not-orphaning
        expression: >-
          {{- include "holdfast.cel.isNotOrphaning" . | nindent 10 }}
      - name: not-terminating
        expression: >-
          {{- include "holdfast.cel.isLive" . | nindent 10 }}
      {{- end }}

  # A person or tool deletes a volume that is Bound or kept. Fails closed. A provisioner deletes neither.
  - name: volumes.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: {{ include "holdfast.failurePolicy.volumes" . }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Cluster, operations: [DELETE], resources: [persistentvolumes]}
    {{- include "holdfast.webhook.namespaces" (list .) | nindent 4 }}
    matchConditions:
      {{- if eq (include "holdfast.action" (list . "volume-bound")) "off" }}
      {{- include "holdfast.webhook.disabled" . | nindent 6 }}
      {{- else }}
      - name: bound-or-kept
        expression: >-
          {{- include "holdfast.cel.isBoundOrKept" . | nindent 10 }}
      - name: by-a-person
        expression: >-
          {{- include "holdfast.cel.isPerson" . | nindent 10 }}
      - name: not-excluded
        expression: >-
          {{- include "holdfast.cel.isNotExcluded" (list . "oldObject") | nindent 10 }}
      - name: not-terminating
        expression: >-
          {{- include "holdfast.cel.isLive" . | nindent 10 }}
      {{- end }}

  # An exempt user does the same, or anyone deletes another volume that has a trash record or is left behind.
  # With volume-bound off it takes every kept volume, whose policy must be put back for its disk to go with it.
  - name: volumes-open.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Cluster, operations: [DELETE], resources: [persistentvolumes]}
    {{- include "holdfast.webhook.namespaces" (list .) | nindent 4 }}
    matchConditions:
      - name: exempt-or-kept
        expression: >-
          {{- if eq (include "holdfast.action" (list . "volume-bound")) "off" }}
          {{- include "holdfast.cel.hasTrashRecord" . | nindent 10 }}
          {{- else }}
          {{ include "holdfast.cel.isBoundOrKept" . | indent 10 | trim }}
          ? {{ include "holdfast.cel.isNotPerson" . | indent 10 | trim }}
          : ({{ include "holdfast.cel.hasTrashRecord" . | indent 10 | trim }}
          || (oldObject != null && oldObject.?status.?phase.orValue('') == 'Released'
          && oldObject.?spec.?persistentVolumeReclaimPolicy.orValue('') == 'Retain'))
          {{- end }}
      - name: not-control-plane
        expression: >-
          {{- include "holdfast.cel.isNotControlPlane" . | nindent 10 }}
      - name: not-excluded
        expression: >-
          {{- include "holdfast.cel.isNotExcluded" (list . "oldObject") | nindent 10 }}
      - name: not-terminating
        expression: >-
          {{- include "holdfast.cel.isLive" . | nindent 10 }}

  # Someone removes a protection finalizer, which a write to /status can do too; or writes to a kept volume or to its
  # record. That is how a purge, a restore, a replace and an extension get into the audit log.
  - name: finalizers.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [UPDATE], resources: [persistentvolumeclaims, persistentvolumeclaims/status]}
      - {apiGroups: [""], apiVersions: [v1], scope: Cluster, operations: [UPDATE], resources: [persistentvolumes, persistentvolumes/status]}
    {{- include "holdfast.webhook.namespaces" (list . "enforce" "warn" "audit") | nindent 4 }}
    matchConditions:
      - name: not-control-plane
        expression: >-
          {{- include "holdfast.cel.isNotControlPlane" . | nindent 10 }}
      - name: not-excluded
        expression: >-
          {{- include "holdfast.cel.isNotExcluded" (list . "oldObject") | nindent 10 }}
      - name: strips-or-reclaims
        expression: >-
          object != null && oldObject != null
          && ({{ include "holdfast.cel.stripsFinalizer" . | indent 10 | trim }}
          || {{ include "holdfast.cel.writesKeptVolume" . | indent 10 | trim }}
          || {{ include "holdfast.cel.changesTrashRecord" . | indent 10 | trim }})

  # A pod that names a claim is created.
  - name: pods.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.podTimeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [CREATE], resources: [pods]}
    {{- include "holdfast.webhook.namespaces" (list . "enforce" "warn" "audit") | nindent 4 }}
    matchConditions:
      {{- if eq (include "holdfast.action" (list . "claim-terminating")) "off" }}
      {{- include "holdfast.webhook.disabled" . | nindent 6 }}
      {{- else }}
      - name: has-a-claim
        expression: >-
          {{- include "holdfast.cel.podHasClaim" . | nindent 10 }}
      {{- end }}

  # A running pod with a claim is deleted with no grace period. For a pod whose own grace period is 0, every
  # deletion looks like that, so those are left out.
  - name: force-delete.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.podTimeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [pods]}
    {{- include "holdfast.webhook.namespaces" (list . "enforce" "warn" "audit") | nindent 4 }}
    matchConditions:
      {{- if eq (include "holdfast.action" (list . "force-delete")) "off" }}
      {{- include "holdfast.webhook.disabled" . | nindent 6 }}
      {{- else }}
      - name: forced
        expression: >-
          request.?options.?gracePeriodSeconds.orValue(-1) == 0
      - name: not-control-plane
        expression: >-
          {{- include "holdfast.cel.isNotControlPlane" . | nindent 10 }}
      - name: running-with-a-claim
        expression: >-
          oldObject != null && oldObject.?spec.?nodeName.hasValue()
          && !(oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed'])
          && oldObject.?spec.?terminationGracePeriodSeconds.orValue(30) != 0
          && oldObject.?metadata.?deletionGracePeriodSeconds.orValue(-1) != 0
          && oldObject.?spec.?volumes.orValue([]).exists(v, has(v.persistentVolumeClaim))
      {{- end }}

  # A namespace, a StatefulSet or a known kind is deleted.
  - name: cascade.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Cluster, operations: [DELETE], resources: [namespaces]}
      - {apiGroups: [apps], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [statefulsets]}
      {{- include "holdfast.webhook.workloadRules" (list . "DELETE") | trim | nindent 6 }}
    {{- include "holdfast.webhook.protectableNamespaces" . | nindent 4 }}
    matchConditions:
      - name: not-already-going
        expression: >-
          {{ include "holdfast.cel.isLive" . | indent 10 | trim }}
          || (oldObject != null && 'orphan' in oldObject.?metadata.?finalizers.orValue([]))
      - name: not-labelled
        expression: >-
          {{- include "holdfast.cel.isNotForProtected" . | nindent 10 }}
      - name: not-emptying-a-namespace
        expression: >-
          {{- include "holdfast.cel.isNotEmptyingNamespace" . | nindent 10 }}
      - name: not-orphaning
        expression: >-
          {{- include "holdfast.cel.isNotOrphaning" . | nindent 10 }}

  # A labelled StatefulSet or known kind is deleted and leaves its claims, which then get its labels.
  - name: orphans.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [statefulsets]}
      {{- include "holdfast.webhook.workloadRules" (list . "DELETE") | trim | nindent 6 }}
    {{- include "holdfast.webhook.protectableNamespaces" . | nindent 4 }}
    matchConditions:
      - name: labelled
        expression: >-
          oldObject != null
          && ['holdfast.dev/protect', 'holdfast.dev/trash'].exists(k, k in oldObject.?metadata.?labels.orValue({}))
      - name: orphaning
        expression: >-
          !{{ include "holdfast.cel.isNotOrphaning" . | nindent 10 | trim }}
      - name: not-terminating
        expression: >-
          {{- include "holdfast.cel.isLive" . | nindent 10 }}

  # The CRD of a known kind is deleted; or a storage system's own object for a disk, or the CRD of those.
  - name: custom.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], scope: Cluster, operations: [DELETE], resources: [customresourcedefinitions]}
      {{- range .Files.Get "files/disks.yaml" | fromYamlArray }}
      - {apiGroups: [{{ .group }}], apiVersions: ["*"], scope: Namespaced, operations: [DELETE], resources: [{{ .plural }}]}
      {{- end }}
    {{- include "holdfast.webhook.namespaces" (list .) | nindent 4 }}
    matchConditions:
      - name: not-terminating
        expression: >-
          {{- include "holdfast.cel.isLive" . | nindent 10 }}
      - name: known
        expression: >-
          request.resource.resource != 'customresourcedefinitions'
          || (oldObject != null && oldObject.metadata.name in {{ include "holdfast.workloadDefinitions" . }})

  # A StatefulSet loses a replica, and may delete its claims. A Scale does not show the retention policy.
  - name: scale.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], scope: Namespaced, operations: [UPDATE], resources: [statefulsets, statefulsets/scale]}
    {{- include "holdfast.webhook.protectableNamespaces" . | nindent 4 }}
    matchConditions:
      - name: loses-an-ordinal
        expression: >-
          object != null && oldObject != null && oldObject.?spec.?replicas.orValue(0) > 0
          && (object.?spec.?ordinals.?start.orValue(0) > oldObject.?spec.?ordinals.?start.orValue(0)
          || object.?spec.?ordinals.?start.orValue(0) + object.?spec.?replicas.orValue(0)
          < oldObject.?spec.?ordinals.?start.orValue(0) + oldObject.?spec.?replicas.orValue(0))
      - name: may-delete-claims
        expression: >-
          request.?subResource.orValue('') == 'scale'
          || (object != null && object.?spec.?persistentVolumeClaimRetentionPolicy.?whenScaled.orValue('') == 'Delete')

  # A Deployment or CronJob that names a claim is deleted. Holdfast notes on its claims which of them belong together,
  # and the trash scope that the labels of their workloads give them.
  - name: labelled-workloads.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [deployments]}
      - {apiGroups: [batch], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [cronjobs]}
    {{- include "holdfast.webhook.namespaces" (list . "enforce" "warn") | nindent 4 }}
    matchConditions:
      - name: names-a-claim
        expression: >-
          oldObject != null
          && (oldObject.?spec.?template.?spec.?volumes.orValue([]).exists(v, has(v.persistentVolumeClaim))
          || oldObject.?spec.?jobTemplate.?spec.?template.?spec.?volumes.orValue([]).exists(v, has(v.persistentVolumeClaim)))
      - name: not-emptying-a-namespace
        expression: >-
          {{- include "holdfast.cel.isNotEmptyingNamespace" . | nindent 10 }}
      - name: not-terminating
        expression: >-
          {{- include "holdfast.cel.isLive" . | nindent 10 }}

  {{- if include "holdfast.secrets" . }}
  # A Secret is deleted that a disk could depend on. A namespace's Secrets are copied at its own review.
  - name: secrets.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate/secrets") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 1
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [secrets]}
    {{- include "holdfast.webhook.namespaces" (list . "enforce" "warn") | nindent 4 }}
    matchConditions:
      - name: worth-keeping
        expression: >-
          oldObject != null
          && !(oldObject.?type.orValue('') in {{ include "holdfast.cel.ignoredSecretTypes" . }})
      - name: not-emptying-a-namespace
        expression: >-
          {{- include "holdfast.cel.isNotEmptyingNamespace" . | nindent 10 }}

  # A workload is deleted and leaves its pods. Its Secrets are copied while it still ties them to its claims.
  - name: secrets-of-orphans.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate/secrets") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], scope: Namespaced, operations: [DELETE], resources: [statefulsets]}
      {{- include "holdfast.webhook.workloadRules" (list . "DELETE") | trim | nindent 6 }}
    {{- include "holdfast.webhook.namespaces" (list . "enforce" "warn") | nindent 4 }}
    matchConditions:
      - name: orphaning
        expression: >-
          oldObject != null && !{{ include "holdfast.cel.isNotOrphaning" . | nindent 10 | trim }}
  {{- end }}

  # A Velero restore is created. It draws a warning if kept volumes would hold it up.
  - name: velero.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate/velero") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [velero.io], apiVersions: [v1], scope: Namespaced, operations: [CREATE], resources: [restores]}
    {{- include "holdfast.webhook.namespaces" (list .) | nindent 4 }}

  # Someone sets a label of Holdfast's that does nothing, and is warned. A new pod's labels come from a template.
  - name: labels.holdfast.dev
    {{- include "holdfast.webhook.client" (list . "/validate/labels") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.podTimeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [CREATE, UPDATE], resources: [persistentvolumeclaims]}
      - {apiGroups: [""], apiVersions: [v1], scope: Cluster, operations: [CREATE, UPDATE], resources: [namespaces, persistentvolumes]}
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [UPDATE], resources: [pods]}
      - {apiGroups: [apps], apiVersions: [v1], scope: Namespaced, operations: [CREATE, UPDATE], resources: [statefulsets, deployments, daemonsets]}
      - {apiGroups: [batch], apiVersions: [v1], scope: Namespaced, operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
      - {apiGroups: [storage.k8s.io], apiVersions: [v1], scope: Cluster, operations: [CREATE, UPDATE], resources: [storageclasses]}
      {{- include "holdfast.webhook.workloadRules" (list . "CREATE" "UPDATE") | trim | nindent 6 }}
    {{- include "holdfast.webhook.namespaces" (list .) | nindent 4 }}
    matchConditions:
      - name: sets-an-ineffective-label
        expression: >-
          {{- include "holdfast.cel.setsIneffectiveLabel" . | nindent 10 }}
      - name: not-control-plane
        expression: >-
          {{- include "holdfast.cel.isNotControlPlane" . | nindent 10 }}
