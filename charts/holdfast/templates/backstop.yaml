{{- if .Values.backstop.enabled }}
{{- /* Helm, Argo CD and Flux leave these two in place, since removing them destroys every disk that they hold. */}}
{{- $outlastsRemoval := dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"
  "argocd.argoproj.io/compare-options" "IgnoreExtraneous"
  "kustomize.toolkit.fluxcd.io/prune" "disabled"
}}
# A provisioner destroys a disk only once its volume is Released. This refuses that one write to a volume that Holdfast
# has marked. The API server runs it, so it needs no replica. `Volume::is_covered` says the same.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "holdfast.clusterMetadata" (list . "") | nindent 2 }}
  annotations:
    {{- toYaml $outlastsRemoval | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchLabels: {holdfast.dev/covered: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], scope: "*", operations: [UPDATE], resources: [persistentvolumes/status]}
      - {apiGroups: [""], apiVersions: [v1], scope: "*", operations: [CREATE], resources: [persistentvolumeclaims]}
  variables:
    # When it stops holding. An uninstall sets this, and an install empties it again.
    - {name: until, expression: "''"}
  validations:
    - message: "[backstop] Holdfast holds this volume, whose claim is gone; see `holdfast trash`"
      expression: >-
        request.operation != 'UPDATE'
        || dyn(oldObject).?status.?phase.orValue('') != 'Bound'
        || dyn(object).?status.?phase.orValue('') != 'Released'
        || dyn(oldObject).?spec.?persistentVolumeReclaimPolicy.orValue('Retain') == 'Retain'
        || (variables.until != ''
        && timestamp(dyn(object).status.lastPhaseTransitionTime) >= timestamp(variables.until))
    # `holdfast check` proves with this that the policy is in force.
    - message: "[backstop] in force"
      expression: >-
        request.operation != 'CREATE' || variables.until != ''
        || object.metadata.?generateName.orValue('') != 'holdfast-check-'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "holdfast.clusterMetadata" (list . "") | nindent 2 }}
  annotations:
    {{- toYaml $outlastsRemoval | nindent 4 }}
spec:
  policyName: {{ include "holdfast.name" . }}
  validationActions: [Deny]
{{- end }}
