{{- if .Values.teams.enabled }}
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
  - apiGroups: [holdfast.dev]
    resources: [diskrequests]
    verbs: [get, list, watch, create, delete]
{{- with $groups := .Values.teams.configReaders }}
---
# The commands judge by the installed config. The CRD's annotation says where that is.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "holdfast.clusterMetadata" (list $ "-config") | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [keptvolumes.holdfast.dev]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "holdfast.clusterMetadata" (list $ "-config") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-config}
subjects:
  {{- range $groups }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
---
# The config itself, and the Deployment's status, which shows whether Holdfast is down.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "holdfast.metadata" (list $ "-config") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-public]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ $name }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "holdfast.metadata" (list $ "-config") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-config}
subjects:
  {{- range $groups }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}
