//! `protected`: the claim, its StatefulSet or its namespace is labelled `holdfast.dev/protect=true`.

use std::collections::BTreeSet;

use super::{Facts, Known, Objection};
use crate::model::{Claim, Kind, PartialObject, Ref, Workload};

/// Objects to the deletion of those of `claims` that are protected.
pub fn objection(claims: &[&Claim], sets: &[&Workload], namespace: Option<&PartialObject>) -> Option<Objection> {
    let sets: Vec<&Workload> = sets.iter().copied().filter(|set| set.metadata.is_protected()).collect();
    let namespace = namespace.filter(|namespace| namespace.metadata.is_protected());
    let mut labelled = BTreeSet::new();
    let mut names = Vec::new();
    for claim in claims.iter().filter(|claim| !claim.metadata.is_terminating()) {
        let mut labels: Vec<Ref> = claim.metadata.is_protected().then(|| claim.to_ref()).into_iter().collect();
        if !claim.is_ephemeral() {
            let makers = sets.iter().filter(|set| set.ordinal_of(&claim.metadata.name).is_some());
            labels.extend(makers.map(|set| set.to_ref()));
            labels.extend(namespace.map(|namespace| namespace.metadata.to_ref(Kind::Namespace)));
        }
        if !labels.is_empty() {
            names.push(claim.metadata.name.clone());
            labelled.extend(labels);
        }
    }
    (!names.is_empty()).then(|| Objection::Protected { labelled: labelled.into_iter().collect(), claims: names })
}

/// The objects whose label protects this claim.
pub fn labels_over(facts: &Facts, claim: &Claim) -> Known<Vec<Ref>> {
    Ok(match objection(&[claim], &facts.sets_making(&claim.to_ref())?, facts.namespace(&claim.metadata.namespace)?) {
        Some(Objection::Protected { labelled, .. }) => labelled,
        _ => Vec::new(),
    })
}

/// Objects to the deletion of a labelled Namespace or StatefulSet, whatever claims it has.
pub fn itself(subject: &Ref) -> Objection {
    Objection::Protected { labelled: vec![subject.clone()], claims: Vec::new() }
}
