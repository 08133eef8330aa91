{{- $name := include "holdfast.name" . -}}
{{- $selfManaged := eq .Values.certificates.mode "self-managed" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "holdfast.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "holdfast.clusterMetadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch]
  # To annotate a set, which wakes it. A write to the status cannot change the spec.
  - apiGroups: [apps]
    resources: [statefulsets/status, replicasets/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  # To see whether a disk can grow to the size of the claim that returns.
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
  # To say which snapshots go with a namespace.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list]
  # To say which kept volumes a Velero restore would wait for.
  - apiGroups: [velero.io]
    resources: [backups, restores]
    verbs: [get]
  # To tell an operator from other service accounts.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if .Values.teams.enabled }}
  # The only things that the server may delete.
  - apiGroups: [holdfast.dev]
    resources: [keptvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [holdfast.dev]
    resources: [diskrequests]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [holdfast.dev]
    resources: [keptvolumes/status, diskrequests/status]
    verbs: [patch]
  {{- end }}
  {{- range .Files.Get "files/disks.yaml" | fromYamlArray }}
  - {apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [get, list]}
  {{- end }}
  # The known kinds.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ include "holdfast.workloadDefinitions" . }}
    verbs: [get]
  {{- include "holdfast.workloadPermissions" (list . "get" "list" "watch") | trim | nindent 2 }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch{{ if $selfManaged }}, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "holdfast.clusterMetadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "holdfast.metadata" (list . "") | nindent 2 }}
rules:
  # These are made by server-side apply, for which `create` can be limited to a name. src/report/history.rs has the names too.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ range until 14 }}holdfast-history-{{ . }}, {{ end }}]
    verbs: [get, create, patch]
  {{- if $selfManaged }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-ca]
    verbs: [get, list, watch, create, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "holdfast.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
