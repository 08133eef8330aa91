{{- if include "holdfast.secrets" . }}
{{- $name := include "holdfast.name" . }}
{{- /* The server reads one Secret at a time, by name, and writes only the copies in its own namespace. */}}
{{- range $kind, $verbs := dict "ClusterRole" (list "get") "Role" (list "get" "list" "watch" "create" "patch" "delete") }}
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
{{- end }}
