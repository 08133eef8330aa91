{{/*
Stops at a setting that is no longer supported, with the step to take. The schema lets these through, since its own
errors could not name that step. src/model/config/removed.rs says the same.
*/}}
{{- define "holdfast.refuseRemovedSettings" -}}
{{- $trash := (.Values.config | default dict).trash | default dict -}}
{{- if $trash.rememberFor -}}
{{- fail "config.trash.rememberFor was removed, as a refusal no longer keeps a disk: delete the key, or add --set config.trash.rememberFor=null" -}}
{{- end -}}
{{- $sections := dict "trash" $trash -}}
{{- range $name, $class := $trash.storageClasses }}{{ $_ := set $sections (print "trash.storageClasses." $name) ($class | default dict) }}{{ end -}}
{{- range $path, $section := $sections -}}
{{- if eq (toString $section.scope) "risky" -}}
{{- fail (printf "config.%s.scope: the scope risky was removed: set it to auto, which also keeps the disks of an uninstall for a while, or to off" $path) -}}
{{- end -}}
{{- end -}}
{{- end }}
