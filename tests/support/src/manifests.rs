//! Manifests to start from.

use serde_json::{Value, json};

pub const IMAGE: &str = "holdfast.test/busybox:1";

/// Applies a JSON merge patch.
pub fn with(mut manifest: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    for (key, value) in patch {
        manifest[&key] = with(manifest[&key].take(), value);
    }
    manifest
}

fn pod_spec(claims: &[&str]) -> Value {
    let volume = |(index, claim)| json!({"name": format!("v{index}"), "persistentVolumeClaim": {"claimName": claim}});
    let volumes: Vec<Value> = claims.iter().enumerate().map(volume).collect();
    json!({"containers": [{"name": "app", "image": IMAGE}], "volumes": volumes})
}

pub fn pod(name: &str, claims: &[&str]) -> Value {
    json!({"kind": "Pod", "metadata": {"name": name}, "spec": pod_spec(claims)})
}

/// Stays Pending, and keeps the scheduler out of it.
pub fn idle_pod(name: &str, claims: &[&str]) -> Value {
    with(pod(name, claims), json!({"spec": {"schedulerName": "none"}}))
}

pub fn claim(name: &str, class: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

pub fn volume(name: &str, class: &str, size: &str) -> Value {
    json!({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
        "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "storageClassName": class,
        "hostPath": {"path": format!("/disks/{name}")},
    }})
}

pub fn pinned_to(key: &str, value: &str) -> Value {
    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}})
}

/// A Deployment, StatefulSet or DaemonSet whose template names these claims.
pub fn workload(kind: &str, name: &str, claims: &[&str]) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(claims)});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}})
}

pub fn deployment(name: &str, claim: &str) -> Value {
    workload("Deployment", name, &[claim])
}

/// Its claims are `data-<name>-<ordinal>`.
pub fn statefulset(name: &str, replicas: u32, class: &str) -> Value {
    let spec = json!({"replicas": replicas, "serviceName": name, "volumeClaimTemplates": [claim("data", class)]});
    with(workload("StatefulSet", name, &[]), json!({"spec": spec}))
}

/// A StatefulSet that deletes its claims when it is scaled down or deleted.
pub fn disposable_set(name: &str, replicas: u32, class: &str) -> Value {
    let policy = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    with(statefulset(name, replicas, class), json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}}))
}

/// A StatefulSet with this size in its first template.
pub fn resized(mut set: Value, size: &str) -> Value {
    set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = json!(size);
    set
}

pub fn job(name: &str, claim: &str) -> Value {
    let spec = with(pod_spec(&[claim]), json!({"restartPolicy": "Never"}));
    json!({"kind": "Job", "metadata": {"name": name}, "spec": {"template": {"spec": spec}}})
}

/// The metadata that makes `owner` an object's controller.
pub fn controlled_by(owner: &Value) -> Value {
    let (api_version, kind, meta) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
    let reference =
        json!({"apiVersion": api_version, "kind": kind, "name": meta["name"], "uid": meta["uid"], "controller": true});
    json!({"metadata": {"ownerReferences": [reference]}})
}

pub fn plural_of(kind: &str) -> String {
    format!("{}{}s", kind.to_lowercase(), if kind.ends_with(['s', 'h']) { "e" } else { "" })
}

/// A namespaced kind that takes any fields, and has a status.
pub fn crd(group: &str, kind: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let plural = plural_of(kind);
    json!({
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
}

pub fn node(name: &str) -> Value {
    let room = json!({"cpu": "1000", "memory": "1Ti", "pods": "100000"});
    json!({
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

pub fn cluster_role_binding(name: &str, role: &str, subject_kind: &str, subject: &str) -> Value {
    let group = "rbac.authorization.k8s.io";
    json!({
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": group, "kind": subject_kind, "name": subject}],
    })
}

/// The patch that puts a volume in the trash with this entry, as version 1 of the record has it.
pub fn trash_record(entry: &Value) -> Value {
    let digest = ring::digest::digest(&ring::digest::SHA256, entry.to_string().as_bytes());
    let sum: String = digest.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    let record = json!({"version": 1, "sum": sum, "entry": entry}).to_string();
    json!({
        "metadata": {"labels": {"holdfast.dev/kept-from": entry["claim"]["namespace"]}, "annotations": {"holdfast.dev/trash-record": record}},
        "spec": {"persistentVolumeReclaimPolicy": "Retain"},
    })
}

/// The review that the API server would send for the deletion of this claim.
pub fn claim_deletion_review(claim: &Value) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "direct", "operation": "DELETE", "namespace": crate::text(&claim["metadata"]["namespace"]),
        "resource": {"group": "", "version": "v1", "resource": "persistentvolumeclaims"},
        "userInfo": {"username": "direct"}, "object": null, "oldObject": claim,
    }})
}

pub fn pod_creation_review(namespace: &str, pod: &Value) -> Value {
    let request =
        json!({"operation": "CREATE", "namespace": namespace, "resource": {"resource": "pods"}, "object": pod});
    with(claim_deletion_review(&Value::Null), json!({"request": request}))
}
