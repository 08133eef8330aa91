{{- $name := include "holdfast.name" . -}}
# RBAC grants whole verbs. This narrows the server's writes to those that it makes, so that a compromised server cannot
# take the cluster over. It matches no other account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "holdfast.clusterMetadata" (list . "-server") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        scope: Cluster
        operations: [UPDATE]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        resourceNames: [{{ $name }}]
      - apiGroups: [""]
        apiVersions: [v1]
        scope: Namespaced
        operations: [CREATE, UPDATE, DELETE]
        resources: [secrets]
        {{- if not (include "holdfast.secrets" .) }}
        resourceNames: [{{ $name }}-ca]
        {{- end }}
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [UPDATE], resources: [persistentvolumeclaims]}
      {{- if .Values.webhook.mutateVolumes }}
      - {apiGroups: [""], apiVersions: [v1], scope: Cluster, operations: [UPDATE], resources: [persistentvolumes]}
      {{- end }}
      - {apiGroups: [apps], apiVersions: [v1], scope: Namespaced, operations: [UPDATE], resources: [statefulsets/status, replicasets/status]}
      - {apiGroups: [""], apiVersions: [v1], scope: Namespaced, operations: [CREATE], resources: [events], resourceNames: [holdfast-check]}
  matchConditions:
    - name: by-the-server
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  variables:
    - {name: resource, expression: request.resource.resource}
    - {name: now, expression: dyn(object)}
    - {name: was, expression: dyn(oldObject)}
    - {name: both, expression: "[dyn(object), dyn(oldObject)].filter(it, it != null)"}
    - name: keepsOwners
      expression: variables.now.metadata.?ownerReferences.orValue([]) == variables.was.metadata.?ownerReferences.orValue([])
    # All of the metadata is as it was, but for the annotations that the server leaves on a set.
    - name: keepsMetadata
      expression: >-
        variables.keepsOwners
        && variables.now.metadata.?labels.orValue({}) == variables.was.metadata.?labels.orValue({})
        && variables.now.metadata.?finalizers.orValue([]) == variables.was.metadata.?finalizers.orValue([])
        && variables.both.all(it, it.metadata.?annotations.orValue({}).all(key,
        key in ['holdfast.dev/woken-at', 'holdfast.dev/refused-deletion-by', 'holdfast.dev/refused-deletion-at']
        || variables.now.metadata.?annotations[?key] == variables.was.metadata.?annotations[?key]))
  validations:
    - message: "[confined] the server may change only the caBundle of its webhooks"
      expression: >-
        !variables.resource.endsWith('webhookconfigurations')
        || (variables.keepsMetadata
        && variables.now.?webhooks.orValue([]).map(it, it.name) == variables.was.?webhooks.orValue([]).map(it, it.name)
        && variables.now.webhooks.all(now, variables.was.webhooks.all(was, was.name != now.name
        || ([now, was].all(it, it.all(field, field == 'clientConfig' || (field in now && field in was && now[field] == was[field])))
        && now.clientConfig.?url == was.clientConfig.?url && now.clientConfig.?service == was.clientConfig.?service))))
    - message: "[confined] the server may not write tokens, image credentials or Helm's records"
      expression: >-
        variables.resource != 'secrets'
        || variables.both.all(it, !(it.?type.orValue('') in {{ include "holdfast.cel.ignoredSecretTypes" . }}))
    - message: "[confined] in an excluded namespace, the server may write only its own CA and its copies of Secrets"
      expression: >-
        variables.resource != 'secrets'
        || !(request.namespace in {{ include "holdfast.excluded" . | splitList "," | toJson }})
        || (request.namespace == '{{ .Release.Namespace }}' && variables.both.all(it, it.metadata.name == '{{ $name }}-ca'
        || it.metadata.?annotations[?'holdfast.dev/secret-record'].hasValue()))
    - message: "[confined] the server may add or remove no finalizer of a claim but its own"
      expression: >-
        variables.resource != 'persistentvolumeclaims'
        || variables.now.metadata.?finalizers.orValue([]).filter(it, it != 'holdfast.dev/restoring')
        == variables.was.metadata.?finalizers.orValue([]).filter(it, it != 'holdfast.dev/restoring')
    - message: "[confined] of a volume's spec the server may change only the policy and the claim, and it may not unprotect one"
      expression: >-
        variables.resource != 'persistentvolumes'
        || (variables.keepsOwners
        && variables.both.all(it, it.spec.all(field, field in ['persistentVolumeReclaimPolicy', 'claimRef']
        || (field in variables.now.spec && field in variables.was.spec && variables.now.spec[field] == variables.was.spec[field])))
        && ('kubernetes.io/pv-protection' in variables.now.metadata.?finalizers.orValue([])
        || !('kubernetes.io/pv-protection' in variables.was.metadata.?finalizers.orValue([]))))
    - message: "[confined] the server may only leave its own annotations on a set"
      expression: >-
        !(variables.resource in ['statefulsets', 'replicasets'])
        || (variables.keepsMetadata && variables.now.?status == variables.was.?status)
    # `holdfast check` proves with this that the policy is in force.
    - message: "[confined] in force"
      expression: variables.resource != 'events'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "holdfast.clusterMetadata" (list . "-server") | nindent 2 }}
spec:
  policyName: {{ $name }}-server
  validationActions: [Deny]
