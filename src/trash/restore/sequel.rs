//! What is left for the user to do once the disks are back.

use super::operators;
use crate::cluster::Error;
use crate::model::record::SavedClaim;
use crate::model::text::shell;
use crate::model::{OwnerRef, Ref};
use crate::trash::Trash;

/// By a label or an annotation of the claim: the step that its operator or deployer needs.
const STEPS: [(&str, &str); 4] = [
    ("meta.helm.sh/release-name", "Helm adopts the claims only under the release name {}."),
    (
        "kapp.k14s.io/app",
        "kapp refuses a claim from another install of the app: give it the new kapp.k14s.io/app label.",
    ),
    ("strimzi.io/cluster", "A Kafka {} that is made again needs its old status.clusterId, set while it is paused."),
    ("cnpg.io/cluster", "Cluster {} takes the claim labelled primary for its primary; if you paused it, resume it."),
];

/// The steps for one restored claim. Claims of one application give the same lines.
pub async fn steps_for(trash: Trash<'_>, claim: &SavedClaim) -> Result<Vec<String>, Error> {
    let value = |key: &str| claim.labels.get(key).or(claim.annotations.get(key));
    let mut steps: Vec<String> = STEPS.iter().filter_map(|(key, step)| Some(step.replace("{}", value(key)?))).collect();
    if let Some(owner) = claim.owners.iter().find(|owner| owner.reuses_claims(trash.reader.kinds())) {
        let is_adopted = operators::successor_of(trash, &claim.namespace, owner).await?.is_some();
        steps.extend(steps_to_reuse(owner, &claim.to_ref(), is_adopted));
    }
    Ok(steps)
}

fn steps_to_reuse(owner: &OwnerRef, claim: &Ref, is_adopted: bool) -> Vec<String> {
    let resource = format!("{} -n {}", shell(&owner.short()), shell(&claim.namespace));
    if is_adopted {
        return vec![format!(
            "{owner} now controls the claims, and gives them only to new pods. If it has pods on empty disks, run \
             `kubectl scale {resource} --replicas=0`, which deletes those claims; then scale it up."
        )];
    }
    let patch = serde_json::json!({"metadata": {"ownerReferences": [OwnerRef { uid: "{.metadata.uid}".into(), ..owner.clone() }]}});
    let (before, after) =
        patch.to_string().split_once("{.metadata.uid}").map(|(a, b)| (shell(a), shell(b))).unwrap_or_default();
    let uid = format!("\"$(kubectl get {resource} -o jsonpath='{{.metadata.uid}}')\"");
    vec![
        format!(
            "{owner} uses only claims that it controls. Apply it with replicas: 0, hand it each claim, then scale it up."
        ),
        format!("kubectl patch {} -p {before}{uid}{after}", claim.args()),
    ]
}
