//! The commands that messages suggest. Every name in them is quoted for a shell.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::model::text::{FEW, shell};
use crate::model::{OwnerRef, ReclaimPolicy, Ref, keys};
use crate::policy::approval::InvalidApproval;
use crate::policy::objection::{Blocker, Stop};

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

/// Stops the first few blockers. Where a custom resource would start one again, it deletes that resource.
pub fn stop(blockers: &[Blocker]) -> String {
    let shown = &blockers[..blockers.len().min(FEW)];
    let mut commands =
        shown.chunk_by(|a, b| a.owner == b.owner && (a.stop == b.stop || a.owner.is_some())).map(|alike| {
            if let Some(owner) = &alike[0].owner {
                return delete_owner(owner, &alike[0].object.namespace);
            }
            let objects: Vec<Ref> = alike.iter().map(|blocker| blocker.object.clone()).collect();
            match alike[0].stop {
                Stop::ScaleToZero => kubectl("scale", &objects) + " --replicas=0",
                Stop::Suspend => kubectl("patch", &objects) + r#" -p '{"spec":{"suspend":true}}'"#,
                Stop::Delete => kubectl("delete", &objects),
            }
        });
    commands.join(" && ")
}

/// Approves the object's deletion. The webhook stamps an approval only when a write changes it: removing
/// `approved-at` does that for a lapsed one, and one that has no stamp to remove must be withdrawn first.
pub fn approve(object: &Ref, uid: &str, invalid: Option<InvalidApproval>) -> String {
    let annotate = format!("kubectl annotate {}", object.args());
    let withdraw = match invalid {
        Some(InvalidApproval::Unstamped) => format!("{annotate} {}- && ", keys::APPROVE),
        _ => String::new(),
    };
    format!("{withdraw}{annotate} --overwrite {}- {}", keys::APPROVED_AT, shell(&format!("{}={uid}", keys::APPROVE)))
}

/// Deletes a claim that something still wants.
pub fn give_up(claim: &Ref) -> String {
    format!("holdfast approve {0} && kubectl delete {0} --wait=false", claim.args())
}

/// Takes a volume out of the trash, and leaves it `Retain`.
pub fn drop_record(volume: &Ref) -> String {
    format!("kubectl annotate {0} {1}- && kubectl label {0} {2}-", volume.args(), keys::TRASH_RECORD, keys::KEPT_FROM)
}

/// Sets a volume's reclaim policy, and drops any trash record.
pub fn set_policy(volume: &Ref, policy: ReclaimPolicy) -> String {
    let metadata = json!({"annotations": {keys::TRASH_RECORD: null}, "labels": {keys::KEPT_FROM: null}});
    patch(volume, &json!({"metadata": metadata, "spec": {"persistentVolumeReclaimPolicy": policy}}))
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
