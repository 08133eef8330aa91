{{- /*
Deletions under review hold API server seats while Holdfast reads. If both draw on one priority level, a burst
deadlocks. A list takes several seats, so lists have a level apart from the GETs that new pods wait for.
*/ -}}
{{- if .Values.flowControl.enabled }}
{{- $name := include "holdfast.name" . }}
{{- range list (dict "suffix" "" "shares" 20 "precedence" 1000 "verbs" (list "*")) (dict "suffix" "-lists" "shares" 10 "precedence" 999 "verbs" (list "list" "watch")) }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  {{- include "holdfast.clusterMetadata" (list $ .suffix) | nindent 2 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .shares }}
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 250}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "holdfast.clusterMetadata" (list $ .suffix) | nindent 2 }}
spec:
  matchingPrecedence: {{ .precedence }}
  priorityLevelConfiguration:
    name: {{ $name }}{{ .suffix }}
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
      resourceRules:
        - verbs: {{ toJson .verbs }}
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
      {{- if not .suffix }}
      # Discovery.
      nonResourceRules:
        - verbs: [get]
          nonResourceURLs: [/apis, /apis/*]
      {{- end }}
{{- end }}
{{- end }}
