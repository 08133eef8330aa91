{{- $config := .Values.config | default dict -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "holdfast.metadata" (list . "") | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml $config | nindent 4 }}
  backstop: {{ .Values.backstop.enabled | quote }}
  fails-closed: {{ include "holdfast.failsClosed" . | quote }}
  excluded-namespaces: {{ include "holdfast.excluded" . | quote }}
  {{- with .Values.certificates.clientCA }}
  client-ca.crt: {{ quote . }}
  {{- end }}
{{- if .Values.teams.enabled }}
---
# What teams.configReaders may read: the same config, without the keys that name users.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "holdfast.metadata" (list . "-public") | nindent 2 }}
data:
  config.yaml: |
    {{- set (omit $config "exempt" "deployers") "exempt" (pick ($config.exempt | default dict) "operators") | toYaml | nindent 4 }}
  backstop: {{ .Values.backstop.enabled | quote }}
  fails-closed: {{ include "holdfast.failsClosed" . | quote }}
  excluded-namespaces: {{ include "holdfast.excluded" . | quote }}
{{- end }}
