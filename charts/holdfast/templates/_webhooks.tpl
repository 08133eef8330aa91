{{/* The global mode. YAML reads a bare `off` as false. */}}
{{- define "holdfast.mode" -}}
{{- dig "mode" "enforce" (.Values.config | default dict) | toString | replace "false" "off" -}}
{{- end }}

{{/* A rule's action. Takes (list $ rule). src/model/rule.rs holds the same defaults. */}}
{{- define "holdfast.action" -}}
{{- $default := has (last .) (list "force-delete" "cascade") | ternary "warn" "deny" -}}
{{- dig "rules" (last .) $default ((first .).Values.config | default dict) | toString | replace "false" "off" -}}
{{- end }}

{{/* What fails closed. `Request::fails_closed` says the same for a server whose reads fail. */}}

{{/* `false` if nothing does. */}}
{{- define "holdfast.failsClosed" -}}
{{- kindIs "bool" .Values.webhook.failClosed | ternary .Values.webhook.failClosed (eq (include "holdfast.mode" .) "enforce") -}}
{{- end }}

{{- define "holdfast.failurePolicy.claims" -}}
{{- $wanted := eq (include "holdfast.failsClosed" .) "true" -}}
{{- $actions := list (include "holdfast.action" (list . "claim-needed")) (include "holdfast.action" (list . "claim-in-use")) -}}
{{- and $wanted (has "deny" $actions) | ternary "Fail" "Ignore" -}}
{{- end }}

{{- define "holdfast.failurePolicy.volumes" -}}
{{- include "holdfast.failurePolicy.byGlobalMode" (list . "volume-bound") -}}
{{- end }}

{{- define "holdfast.failurePolicy.protected" -}}
{{- include "holdfast.failurePolicy.byGlobalMode" (list . "protected") -}}
{{- end }}

{{/* For a webhook that cannot go by a namespace's mode. Takes (list $ rule). */}}
{{- define "holdfast.failurePolicy.byGlobalMode" -}}
{{- $wanted := ne (toString (first .).Values.webhook.failClosed) "false" -}}
{{- $enforced := and (eq (include "holdfast.mode" (first .)) "enforce") (eq (include "holdfast.action" .) "deny") -}}
{{- and $wanted $enforced | ternary "Fail" "Ignore" -}}
{{- end }}

{{/* How the API server calls Holdfast. Takes (list $ path). */}}
{{- define "holdfast.webhook.client" -}}
{{- $certificates := (first .).Values.certificates -}}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
matchPolicy: Equivalent
clientConfig:
  service:
    name: {{ include "holdfast.name" (first .) }}
    namespace: {{ (first .).Release.Namespace | quote }}
    path: {{ last . }}
    port: 443
  {{- if eq $certificates.mode "existing" }}
  caBundle: {{ required "certificates.caBundle is needed with certificates.mode=existing" $certificates.caBundle | trimPrefix "\ufeff" | b64enc }}
  {{- end }}
{{- end }}

{{/* Selects the namespaces that are not excluded. Takes (list $ mode...): with modes, only those in one of them. */}}
{{- define "holdfast.webhook.namespaces" -}}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ include "holdfast.excluded" (first .) | splitList "," | toJson }}
    {{- with $modes := rest . }}
    {{- $others := list "enforce" "warn" "audit" "off" }}
    {{- range $modes }}{{ $others = without $others . }}{{ end }}
    {{- /* A namespace with no label, or a misspelt one, has the global mode. */}}
    - key: holdfast.dev/mode
      {{- if has (include "holdfast.mode" (first $)) $modes }}
      operator: NotIn
      values: {{ toJson $others }}
      {{- else }}
      operator: In
      values: {{ toJson $modes }}
      {{- end }}
    {{- end }}
    {{- with include "holdfast.webhook.addedByAKS" (first $) | trim }}{{ . | nindent 4 }}{{ end }}
{{- end }}

{{/* The namespaces where `protected` holds. That includes one labelled off, unless the global mode is off. */}}
{{- define "holdfast.webhook.protectableNamespaces" -}}
{{- if eq (include "holdfast.mode" .) "off" -}}
{{ include "holdfast.webhook.namespaces" (list . "enforce" "warn" "audit") }}
{{- else -}}
{{ include "holdfast.webhook.namespaces" (list .) }}
{{- end }}
{{- end }}

{{/*
The conditions of a webhook that is not needed. It is disabled rather than left out, so that a change of values never
adds one that has no caBundle yet, and server-side apply never has to remove one whose caBundle another manager owns.
*/}}
{{- define "holdfast.webhook.disabled" -}}
- {name: disabled, expression: "false"}
{{- end }}

{{/* The annotations of both webhook configurations. */}}
{{- define "holdfast.webhook.annotations" -}}
{{- $annotations := merge (dict) (.Values.webhook.annotations | default dict) -}}
{{- if eq .Values.certificates.mode "cert-manager" -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "holdfast.name" .)) -}}
{{- end -}}
{{- with $annotations }}{{ toYaml . }}{{ end -}}
{{- end }}

{{/*
What AKS's admissions enforcer has already added to the installed namespaceSelectors. It then owns that field, and
server-side apply fails with a conflict unless the chart says the same. Without a cluster, this is empty.
*/}}
{{- define "holdfast.webhook.addedByAKS" -}}
{{- $installed := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" (include "holdfast.name" .) -}}
{{- range dig "namespaceSelector" "matchExpressions" list (first ($installed.webhooks | default (list dict))) -}}
{{- if or (eq .key "control-plane") (hasPrefix "kubernetes.azure.com/" .key) }}
- {{ toJson . }}
{{- end -}}
{{- end -}}
{{- end }}
