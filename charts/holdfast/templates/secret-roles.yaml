{{- if include "holdfast.secrets" . }}
{{- $name := include "holdfast.name" . }}
{{- /* The server copies Secrets, follows their changes, and puts them back. It deletes only its own copies. */}}
{{- range $kind, $verbs := dict "ClusterRole" (list "get" "list" "watch" "create" "patch") "Role" (list "delete") }}
{{- $metadata := include (eq $kind "Role" | ternary "holdfast.metadata" "holdfast.clusterMetadata") (list $ "-secrets") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: {{ toJson $verbs }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}-secrets}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
---
{{- end }}
# For people who put Secrets back with `holdfast restore`, or purge their copies. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "holdfast.clusterMetadata" (list . "-restore-secrets") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, patch, delete]}
  # To find the other disks that depend on a Secret.
  - {apiGroups: [apps], resources: [statefulsets, deployments], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
{{- end }}
