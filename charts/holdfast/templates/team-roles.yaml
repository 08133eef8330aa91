{{- if include "holdfast.teams" . }}
{{- $name := include "holdfast.name" . }}
# Whoever has the role view in a namespace sees its trash.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "holdfast.clusterMetadata" (list . "-view") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [holdfast.dev]
    resources: [keptvolumes]
    verbs: [get, list, watch]
---
# Whoever has edit or admin may ask for a restore or a purge.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "holdfast.clusterMetadata" (list . "-edit") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [holdfast.dev]
    resources: [keptvolumes]
    verbs: [get, list, watch, patch, update, delete]
{{- with $groups := dig "teams" "configReaders" (list "system:authenticated") .Values.AsMap }}
{{- /* The commands judge by the installed config, and the CRD's annotation says where that is. */}}
{{- range $kind, $rule := dict
  "ClusterRole" (dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "resourceNames" (list "keptvolumes.holdfast.dev"))
  "Role" (dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list (print $name "-public")))
}}
{{- $metadata := include (eq $kind "Role" | ternary "holdfast.metadata" "holdfast.clusterMetadata") (list $ "-config") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - {{ set $rule "verbs" (list "get") | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}-config}
subjects:
  {{- range $groups }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
