{{/* `holdfast` for a release of that name. */}}
{{- define "holdfast.name" -}}
{{- (contains "holdfast" .Release.Name | ternary .Release.Name (printf "%s-holdfast" .Release.Name)) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "holdfast.selector" -}}
app.kubernetes.io/name: holdfast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: server
{{- end }}

{{- define "holdfast.labels" -}}
app.kubernetes.io/name: holdfast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list $ suffix). */}}
{{- define "holdfast.clusterMetadata" -}}
name: {{ include "holdfast.name" (first .) }}{{ last . }}
labels:
  {{- include "holdfast.labels" (first .) | nindent 2 }}
{{- end }}

{{/* Takes (list $ suffix). It ends in the labels, so that more can follow. */}}
{{- define "holdfast.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "holdfast.clusterMetadata" . }}
{{- end }}

{{- define "holdfast.excluded" -}}
{{- concat (list "kube-system" "kube-node-lease" .Release.Namespace) .Values.excludedNamespaces | uniq | join "," -}}
{{- end }}

{{/* Whether Secrets are kept. */}}
{{- define "holdfast.secrets" -}}
{{- if dig "trash" "secrets" false (.Values.config | default dict) }}true{{ end -}}
{{- end }}
