# For people who run `holdfast restore`, `replace`, `trash purge` and `trash extend`. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "holdfast.clusterMetadata" (list . "-restore") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
  - apiGroups: [apps]
    resources: [statefulsets/status]
    verbs: [patch]
  # To find what would leave a restore stuck.
  - apiGroups: [""]
    resources: [nodes, resourcequotas]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list]
  # To put owner references back, and to find an operator that would write over the disk.
  {{- include "holdfast.workloadPermissions" (list . "get" "list") | trim | nindent 2 }}
  # To find the configured retention.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "holdfast.name" . }}]
    verbs: [get]
