//! The commands that messages suggest. Every name in them is quoted for a shell.

use serde_json::{Value, json};

use crate::model::text::{FEW, shell};
use crate::model::{OwnerRef, ReclaimPolicy, Ref, keys};
use crate::policy::approval::InvalidApproval;

/// One kubectl command for the first few objects, as far as they are in one namespace or in none.
pub fn kubectl(verb: &str, objects: &[Ref]) -> String {
    let shown = &objects[..objects.len().min(FEW)];
    let namespace = shown.iter().map(|object| &object.namespace).find(|namespace| !namespace.is_empty());
    let is_there = |object: &&Ref| object.namespace.is_empty() || Some(&object.namespace) == namespace;
    let names: Vec<String> = shown.iter().filter(is_there).map(|object| shell(&object.short())).collect();
    let namespace = namespace.map(|namespace| format!(" -n {}", shell(namespace))).unwrap_or_default();
    format!("kubectl {verb} {}{namespace}", names.join(" "))
}

pub fn patch(object: &Ref, patch: &Value) -> String {
    format!("kubectl patch {} -p {}", object.args(), shell(&patch.to_string()))
}

/// Deletes an owner of any kind.
pub fn delete_owner(owner: &OwnerRef, namespace: &str) -> String {
    format!("kubectl delete {} -n {}", shell(&owner.short()), shell(namespace))
}

/// Approves the object's deletion. The webhook stamps an approval only when a write changes it, so one that has lapsed
/// or has no stamp is renewed by a new time. The webhook overwrites that time.
pub fn approve(object: &Ref, uid: &str, invalid: Option<InvalidApproval>) -> String {
    let renewal = match invalid {
        None => String::new(),
        Some(InvalidApproval::WrongUid) => " --overwrite".into(),
        Some(_) => format!(r#" {}="$(date)" --overwrite"#, keys::APPROVED_AT),
    };
    format!("kubectl annotate {} {}{renewal}", object.args(), shell(&format!("{}={uid}", keys::APPROVE)))
}

/// Deletes a claim that something still wants.
pub fn give_up(claim: &Ref) -> String {
    format!("holdfast approve {0} && kubectl delete {0} --wait=false", claim.args())
}

/// Takes a volume out of the trash, and leaves it `Retain`.
pub fn drop_record(volume: &Ref) -> String {
    format!("kubectl annotate {0} {1}- && kubectl label {0} {2}-", volume.args(), keys::TRASH_RECORD, keys::KEPT_FROM)
}

/// Sets a volume's reclaim policy, for which kubectl has no verb.
pub fn set_policy(volume: &Ref, policy: ReclaimPolicy) -> String {
    patch(volume, &json!({"spec": {"persistentVolumeReclaimPolicy": policy}}))
}

pub fn set_scope(object: &Ref, scope: &str) -> String {
    format!("kubectl label {} --overwrite {}={scope}", object.args(), keys::TRASH_SCOPE)
}

/// Has a StatefulSet keep its claims.
pub fn retain_claims(set: &Ref) -> String {
    let policy = r#"{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Retain","whenScaled":"Retain"}}}"#;
    format!("kubectl patch {} -p '{policy}'", set.args())
}

/// Removes one finalizer, and fails if another has taken its place.
pub fn remove_finalizer(object: &Ref, index: usize, finalizer: &str) -> String {
    let path = format!("/metadata/finalizers/{index}");
    let patch = json!([{"op": "test", "path": path, "value": finalizer}, {"op": "remove", "path": path}]);
    format!("kubectl patch {} --type=json -p {}", object.args(), shell(&patch.to_string()))
}

pub fn unprotect(object: &Ref) -> String {
    format!("kubectl label {} {}-", object.args(), keys::PROTECT)
}

/// Pipes a new claim's manifest to a kubectl command.
pub fn with_claim(command: &str, metadata: Value, spec: Value) -> String {
    let manifest = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec});
    format!("printf %s {} | kubectl {command} -f -", shell(&manifest.to_string()))
}
