# claim-terminating and claim-in-use, decided from an in-memory copy of the cluster as Gatekeeper does.
package system

request := input.request

deny contains "claim-terminating" if {
	request.operation == "CREATE"
	request.resource.resource == "pods"
	name := request.object.spec.volumes[_].persistentVolumeClaim.claimName
	data.inventory.claims[request.namespace][name].metadata.deletionTimestamp
}

deny contains "claim-in-use" if {
	request.operation == "DELETE"
	request.resource.resource == "persistentvolumeclaims"
	pod := data.inventory.pods[request.namespace][_]
	pod.spec.volumes[_].persistentVolumeClaim.claimName == request.oldObject.metadata.name
	not pod.metadata.deletionTimestamp
	not pod.status.phase in {"Succeeded", "Failed"}
}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": request.uid, "allowed": count(deny) == 0},
}
