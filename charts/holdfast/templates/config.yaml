{{- include "holdfast.refuseRemovedSettings" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "holdfast.metadata" (list . "") | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml (.Values.config | default dict) | nindent 4 }}
  backstop: {{ include "holdfast.backstop" . | default "false" | quote }}
  excluded-namespaces: {{ include "holdfast.excluded" . | quote }}
  {{- with .Values.certificates.clientCA }}
  client-ca.crt: {{ quote . }}
  {{- end }}
