{{/*
The CEL of the webhooks' matchConditions. An error in the expression of a webhook that fails closed blocks the
request, so each one is safe on absent fields and on a null object. Lines are folded into one where they are used.
*/}}

{{/* A CEL string holding the regular expression for a list of globs. */}}
{{- define "holdfast.cel.globs" -}}
{{- $patterns := list -}}
{{- range . -}}
{{- $pattern := "" -}}
{{- range splitList "" . -}}
{{- $pattern = print $pattern (get (dict "*" ".*" "?" ".") . | default (regexQuoteMeta .)) -}}
{{- end -}}
{{- $patterns = append $patterns $pattern -}}
{{- end -}}
{{- printf "(?s)^(%s)$" (join "|" $patterns) | toJson -}}
{{- end }}

{{/* The user is one of Kubernetes' own controllers, or a kubelet. src/model/user.rs holds the same list. */}}
{{- define "holdfast.cel.isControlPlane" -}}
(request.userInfo.?username.orValue('').matches('^system:(kube-controller-manager|kube-scheduler|apiserver|serviceaccount:kube-system:(generic-garbage-collector|pod-garbage-collector|persistent-volume-binder|(namespace|statefulset|pvc-protection|pv-protection|node)-controller))$')
|| 'system:nodes' in request.userInfo.?groups.orValue([]))
{{- end }}

{{- define "holdfast.cel.isNotControlPlane" -}}
!{{ include "holdfast.cel.isControlPlane" . }}
{{- end }}

{{/* The user is a person or a tool: neither the control plane nor exempt. */}}
{{- define "holdfast.cel.isPerson" -}}
{{- $exempt := (.Values.config | default dict).exempt | default dict -}}
({{ include "holdfast.cel.isNotControlPlane" . }}
{{- with $exempt.users }}
&& !request.userInfo.?username.orValue('').matches({{ include "holdfast.cel.globs" . }})
{{- end }}
{{- with $exempt.groups }}
&& !request.userInfo.?groups.orValue([]).exists(g, g.matches({{ include "holdfast.cel.globs" . }}))
{{- end -}}
)
{{- end }}

{{- define "holdfast.cel.isNotPerson" -}}
!{{ include "holdfast.cel.isPerson" . }}
{{- end }}

{{/* The control plane deletes all objects of a kind at once, which is how it empties a terminating namespace. */}}
{{- define "holdfast.cel.isEmptyingNamespace" -}}
(request.?name.orValue('') == '' && {{ include "holdfast.cel.isControlPlane" . }})
{{- end }}

{{- define "holdfast.cel.isNotEmptyingNamespace" -}}
!{{ include "holdfast.cel.isEmptyingNamespace" . }}
{{- end }}

{{/* The object is not being deleted already. */}}
{{- define "holdfast.cel.isLive" -}}
(oldObject != null && !oldObject.?metadata.?deletionTimestamp.hasValue())
{{- end }}

{{- define "holdfast.cel.isLabelledProtect" -}}
(oldObject != null && oldObject.?metadata.?labels[?'holdfast.dev/protect'].orValue('') == 'true')
{{- end }}

{{/* The request is not one that protected.holdfast.dev takes. */}}
{{- define "holdfast.cel.isNotForProtected" -}}
{{- if eq (include "holdfast.failurePolicy.protected" .) "Fail" -}}
!({{ include "holdfast.cel.isLabelledProtect" . }}
&& {{ include "holdfast.cel.isLive" . }}
&& {{ include "holdfast.cel.isPerson" . }})
{{- else -}}
true
{{- end }}
{{- end }}

{{/* The request does not delete a workload while leaving its pods and claims. */}}
{{- define "holdfast.cel.isNotOrphaning" -}}
(request.resource.resource in ['namespaces', 'persistentvolumeclaims']
|| !(request.?options.?propagationPolicy.orValue('') == 'Orphan'
|| request.?options.?orphanDependents.orValue(false) == true))
{{- end }}

{{- define "holdfast.cel.isBound" -}}
(oldObject != null && oldObject.?status.?phase.orValue('') == 'Bound')
{{- end }}

{{/*
The volume is Bound, or is `Retain` only because it is in the trash. A saved label of the same text matches too, which only
makes the request fail closed.
*/}}
{{- define "holdfast.cel.isBoundOrKept" -}}
({{ include "holdfast.cel.isBound" . }}
|| (oldObject != null && oldObject.?spec.?persistentVolumeReclaimPolicy.orValue('') == 'Retain'
&& oldObject.?metadata.?annotations[?'holdfast.dev/trash-record'].orValue('').matches('"policy":"(Delete|Recycle)"')))
{{- end }}

{{- define "holdfast.cel.hasTrashRecord" -}}
(oldObject != null && oldObject.?metadata.?annotations[?'holdfast.dev/trash-record'].hasValue())
{{- end }}

{{/*
The volume's claim is not in an excluded namespace; namespaceSelector does not apply to volumes.
Takes (list $ "object") or (list $ "oldObject").
*/}}
{{- define "holdfast.cel.isNotExcluded" -}}
{{ last . }} != null
&& !({{ last . }}.?spec.?claimRef.?namespace.orValue('') in {{ include "holdfast.excluded" (first .) | splitList "," | toJson }})
{{- end }}

{{/* The update removes the finalizer that protects a claim or volume while it is in use. */}}
{{- define "holdfast.cel.stripsFinalizer" -}}
oldObject.?metadata.?finalizers.orValue([]).exists(f,
f in ['kubernetes.io/pvc-protection', 'kubernetes.io/pv-protection']
&& !(f in object.?metadata.?finalizers.orValue([])))
{{- end }}

{{/*
The update sets a kept volume's reclaim policy back, or is any other write to it by hand. The commands' writes change the
record, and a provisioner's the finalizers.
*/}}
{{- define "holdfast.cel.writesKeptVolume" -}}
(object.?metadata.?annotations[?'holdfast.dev/trash-record'].hasValue()
&& oldObject.?spec.?persistentVolumeReclaimPolicy.orValue('') == 'Retain'
&& (object.?spec.?persistentVolumeReclaimPolicy.orValue('Retain') != 'Retain'
|| (request.?subResource.orValue('') == '' && {{ include "holdfast.cel.isNotHoldfast" . }}
&& object.?metadata.?finalizers.orValue([]) == oldObject.?metadata.?finalizers.orValue([])
&& object.metadata.annotations['holdfast.dev/trash-record'] == oldObject.?metadata.?annotations[?'holdfast.dev/trash-record'].orValue(''))))
{{- end }}

{{- define "holdfast.cel.podHasClaim" -}}
object != null && object.?spec.?volumes.orValue([]).exists(v, has(v.persistentVolumeClaim))
{{- end }}

{{- define "holdfast.cel.isNotHoldfast" -}}
request.userInfo.?username.orValue('') != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "holdfast.name" . }}'
{{- end }}

{{/* Someone else changes a volume's trash record, as the commands do. */}}
{{- define "holdfast.cel.changesTrashRecord" -}}
(request.resource.resource == 'persistentvolumes'
&& {{ include "holdfast.cel.isNotHoldfast" . }}
&& object.?metadata.?annotations[?'holdfast.dev/trash-record'].orValue('')
!= oldObject.?metadata.?annotations[?'holdfast.dev/trash-record'].orValue(''))
{{- end }}

{{/*
The request sets a label that is meant for Holdfast, and that is not one of those which count on its kind.
src/model/labels.rs holds the same table.
*/}}
{{- define "holdfast.cel.setsIneffectiveLabel" -}}
{{- $trash := "trash=(?i:off|auto|all)" -}}
{{- $onClaims := print $trash "|protect=(true|false)" -}}
{{- $autoRestore := "|auto-restore=(?i:deployers|always|off)" -}}
{{- $effective := dict
  "/Namespace" (print $onClaims $autoRestore "|mode=(enforce|warn|audit|off)|retention=([1-9][0-9]*[dhms])+")
  "/PersistentVolumeClaim" (print $onClaims $autoRestore)
  "/PersistentVolume" "kept-from=.*|covered=.*"
  "apps/StatefulSet" $onClaims
  "apps/Deployment" $trash
  "batch/CronJob" $trash
-}}
{{- range include "holdfast.workloads" . | fromJsonArray }}{{ $_ := set $effective (print .group "/" .kind) $onClaims }}{{ end -}}
object != null && object.?metadata.?labels.orValue({}).exists(k, k.startsWith('holdfast')
&& k.matches('^holdfast[.]dev[./]|/(protect|mode|trash|retention|auto-restore)$')
&& (oldObject == null || oldObject.?metadata.?labels[?k].orValue('=') != object.metadata.labels[k])
&& !(k + '=' + string(object.metadata.labels[k])).matches('^holdfast[.]dev/('
+ {{ toJson $effective }}[?request.kind.?group.orValue('') + '/' + request.kind.kind].orValue('')
+ ')$'))
{{- end }}

{{/* The Secrets that no disk depends on. src/model/secret.rs has the same list. */}}
{{- define "holdfast.cel.ignoredSecretTypes" -}}
['kubernetes.io/service-account-token', 'kubernetes.io/dockercfg', 'kubernetes.io/dockerconfigjson', 'helm.sh/release.v1']
{{- end }}
