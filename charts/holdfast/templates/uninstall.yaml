{{- /*
After an uninstall, this has the backstop end once trash.retention is over. It runs after the deletion and not before,
so that a Job which cannot start never keeps anyone from removing Holdfast.
*/ -}}
{{- if .Values.backstop.enabled }}
{{- $name := include "holdfast.name" . }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "holdfast.metadata" (list . "-uninstall") | nindent 2 }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "holdfast.clusterMetadata" (list . "-uninstall") | nindent 2 }}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  # To see that Holdfast is really gone. A tool that knows no hooks runs the Job at the install.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}]
    verbs: [get]
  # To remove its own account, which Argo CD can leave behind. Some clusters ask for delete to set an owner.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ $name }}-uninstall]
    verbs: [get, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [{{ $name }}-uninstall]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [{{ $name }}-uninstall]
    verbs: [patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "holdfast.clusterMetadata" (list . "-uninstall") | nindent 2 }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-uninstall}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-uninstall, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "holdfast.metadata" (list . "-uninstall") | nindent 2 }}
  annotations: {{ omit $hook "helm.sh/hook-weight" | toJson }}
spec:
  activeDeadlineSeconds: 120
  ttlSecondsAfterFinished: 300
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}-uninstall
      {{- include "holdfast.pod" . | nindent 6 }}
      containers:
        - {{ include "holdfast.container" . | indent 10 | trim }}
          args:
            - backstop
            - expire
            - --after={{ dig "trash" "retention" "72h" (.Values.config | default dict) }}
            - --name={{ $name }}
            - --remove-account={{ $name }}-uninstall
            - --holdfast-namespace={{ .Release.Namespace }}
{{- end }}
