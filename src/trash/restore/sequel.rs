//! What is left for the user to do once the disks are back.

use std::collections::BTreeSet;

use super::operators;
use crate::cluster::Error;
use crate::model::record::SavedClaim;
use crate::model::text::shell;
use crate::model::{OwnerRef, Ref};
use crate::policy::{Facts, each, if_readable, owners};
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

/// Those of these restored claims that no workload or pod uses.
pub async fn unused(trash: Trash<'_>, claims: &[&Ref]) -> Result<BTreeSet<Ref>, Error> {
    let is_unused = |facts: &Facts, claim: &Ref| {
        let Some(claim) = facts.claim(claim)? else { return Ok(false) };
        let wants = if_readable(owners::workloads_wanting(facts, claim))?.unwrap_or_default();
        Ok(wants.is_empty() && facts.unfinished_pods_using(claim)?.is_empty())
    };
    let question = |facts: &Facts| each(claims.iter().map(|claim| is_unused(facts, claim)));
    let answers = claims.iter().zip(trash.reader.ask_if_allowed(question).await?);
    Ok(answers.filter(|(_, is_unused)| *is_unused).map(|(claim, _)| Ref::clone(claim)).collect())
}

/// The steps for one restored claim. Claims of one application give the same lines.
pub async fn steps_for(trash: Trash<'_>, claim: &SavedClaim, is_unused: bool) -> Result<Vec<String>, Error> {
    let value = |key: &str| claim.labels.get(key).or(claim.annotations.get(key));
    let of_install = STEPS.iter().filter(|(key, _)| is_unused || *key == "cnpg.io/cluster");
    let mut steps: Vec<String> = of_install.filter_map(|(key, step)| Some(step.replace("{}", value(key)?))).collect();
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
