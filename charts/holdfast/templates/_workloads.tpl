{{/*
The known kinds as a JSON list: the built-in ones and config.workloads, each with its plural. A template cannot use
discovery, so a plural that is not given is guessed, as src/model/custom.rs guesses it.
*/}}
{{- define "holdfast.workloads" -}}
{{- $byName := dict -}}
{{- $configured := (.Values.config | default dict).workloads | default list -}}
{{- range concat (.Files.Get "files/workloads.yaml" | fromYamlArray) $configured -}}
{{- $stem := regexReplaceAll "([^aeou])y$" (regexReplaceAll "(s|x|ch|sh)$" (lower .kind) "${1}e") "${1}ie" -}}
{{- $_ := set $byName (print .group "/" .kind) (merge (deepCopy .) (dict "plural" (print $stem "s"))) -}}
{{- end -}}
{{- $sorted := list -}}
{{- range $byName }}{{ $sorted = append $sorted . }}{{ end -}}
{{- toJson $sorted -}}
{{- end }}

{{/*
A webhook's rules for the known kinds. Takes (list $ operation...). With matchPolicy Equivalent, naming any one served
version matches requests for all.
*/}}
{{- define "holdfast.webhook.workloadRules" -}}
{{- range include "holdfast.workloads" (first .) | fromJsonArray }}
{{- $versions := list "v1" "v1beta1" "v1beta2" "v1alpha1" "v1alpha2" "v2" .version | compact | uniq }}
- {apiGroups: [{{ .group }}], apiVersions: {{ toJson $versions }}, scope: Namespaced, operations: {{ toJson (rest $) }}, resources: [{{ .plural }}]}
{{- end }}
{{- end }}

{{/* RBAC rules for the known kinds. Takes (list $ verb...). */}}
{{- define "holdfast.workloadPermissions" -}}
{{- range include "holdfast.workloads" (first .) | fromJsonArray }}
- {apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: {{ toJson (rest $) }}}
{{- end }}
{{- end }}

{{/* The names of the CRDs of the known kinds and of storage systems' disks, as a JSON list. */}}
{{- define "holdfast.workloadDefinitions" -}}
{{- $names := list -}}
{{- range concat (include "holdfast.workloads" . | fromJsonArray) (.Files.Get "files/disks.yaml" | fromYamlArray) -}}
{{- $names = append $names (print .plural "." .group) -}}
{{- end -}}
{{- toJson $names -}}
{{- end }}
