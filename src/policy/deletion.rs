//! Which claims a request deletes: by name, or through a namespace, a custom resource or a retention policy.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use super::context::Context;
use super::trash::belonging::Belonging;
use super::trash::{fate, scope};
use super::{Change, Facts, Known, each, lineage};
use crate::model::meta::StringMap;
use crate::model::workload::RetentionPolicy;
use crate::model::{Application, Claim, Kind, Meta, Workload, WorkloadNote};

/// Whether the request deletes what is already being deleted, which changes nothing. A second request can
/// turn a StatefulSet's orphaning into a deletion, so that one is not a repeat.
pub fn is_repeated(context: &Context) -> Known<bool> {
    let Context { request, facts, .. } = *context;
    let live = facts.meta(&request.subject)?.filter(|_| matches!(request.change, Change::Delete { .. }));
    Ok(live.is_some_and(|live| live.is_terminating() && !live.is_orphaning()))
}

/// Whether the request deletes a workload and leaves its dependents. With no policy in the request, the finalizer
/// decides.
pub fn is_orphaning(context: &Context) -> Known<bool> {
    let Context { request, facts, .. } = *context;
    let (Change::Delete { orphan }, true) = (&request.change, request.subject.kind.is_stateful()) else {
        return Ok(false);
    };
    Ok(orphan.unwrap_or(facts.meta(&request.subject)?.is_some_and(|set| set.is_orphaning())))
}

/// Whether the request scales a StatefulSet down, or deletes a claim that a running one has been scaled away from.
pub fn is_scale_down(context: &Context) -> Known<bool> {
    let Context { request, facts, .. } = *context;
    if !request.deletes(Kind::Claim) {
        return Ok(matches!(request.change, Change::Scale { .. }));
    }
    let sets = facts.sets_making(&request.subject)?;
    Ok(!sets.is_empty()
        && sets.iter().all(|set| set.is_active() && set.wanted_ordinal(&request.subject.name).is_none()))
}

/// The claims that go if the request is allowed.
pub fn claims<'a>(context: &Context<'a>) -> Known<Vec<&'a Claim>> {
    let Context { request, facts, .. } = *context;
    match request.subject.kind {
        Kind::Claim => Ok(facts.claim(&request.subject)?.into_iter().collect()),
        Kind::Namespace => facts.claims_in(&request.subject.name),
        Kind::StatefulSet if !is_orphaning(context)? => match facts.workload(&request.subject)? {
            Some(set) => claims_of_set(context, set),
            None => Ok(Vec::new()),
        },
        Kind::Custom(kind) if !is_orphaning(context)? => match facts.workload(&request.subject)? {
            Some(resource) if kind.deletes_claims_with(&resource.metadata.finalizers) => {
                lineage::claims_of(facts, resource)
            }
            _ => collected(facts, &request.subject.namespace, &HashSet::from([&*request.uid])),
        },
        Kind::Definition => {
            let resources = resources_of_definition(context)?;
            let uids = resources.iter().map(|resource| &*resource.metadata.uid).collect();
            let namespaces: BTreeSet<&str> = resources.iter().map(|resource| &*resource.metadata.namespace).collect();
            Ok(each(namespaces.into_iter().map(|namespace| collected(facts, namespace, &uids)))?.concat())
        }
        _ => Ok(Vec::new()),
    }
}

/// The resources that go with the CRD of a known kind, if the request deletes one. No webhook sees them go.
pub fn resources_of_definition<'a>(context: &Context<'a>) -> Known<Vec<&'a Workload>> {
    let Context { request, facts, config, .. } = *context;
    let is_defined = |kind: &&Kind| request.subject.name == kind.definition();
    let kinds = facts.kinds.iter().filter(|_| request.deletes(Kind::Definition)).filter(is_defined);
    let mut resources = each(kinds.map(|kind| facts.every_workload(*kind, "")))?.concat();
    resources.retain(|resource| !config.excludes(&resource.metadata.namespace));
    Ok(resources)
}

/// The claims of a namespace that the garbage collector deletes once the objects with these UIDs go.
fn collected<'a>(facts: &'a Facts, namespace: &str, uids: &HashSet<&str>) -> Known<Vec<&'a Claim>> {
    let goes = |claim: &'a Claim| Ok(goes_with(facts, &claim.metadata, uids, 0)?.then_some(claim));
    Ok(each(facts.claims_in(namespace)?.into_iter().map(goes))?.into_iter().flatten().collect())
}

/// Whether each of the object's owners is one of those, or goes with them.
fn goes_with(facts: &Facts, object: &Meta, uids: &HashSet<&str>, depth: usize) -> Known<bool> {
    let owners = object.owner_references.iter().filter(|owner| !uids.contains(&*owner.uid)).map(|owner| {
        let owner = if depth < lineage::LONGEST_CHAIN { facts.owner(&object.namespace, owner)? } else { None };
        // Following only single owners bounds the work for a forged web of them.
        let owner = owner.filter(|owner| owner.metadata.owner_references.len() == 1);
        owner.map_or(Ok(false), |owner| goes_with(facts, &owner.metadata, uids, depth + 1))
    });
    Ok(!object.owner_references.is_empty() && !each(owners)?.contains(&false))
}

fn claims_of_set<'a>(context: &Context<'a>, set: &Workload) -> Known<Vec<&'a Claim>> {
    let (policy, remaining) = match context.request.change {
        Change::Scale { replicas, start, when_scaled } => {
            let start = start.unwrap_or(set.spec.ordinals.start);
            (when_scaled.unwrap_or(set.spec.retention.when_scaled), Some(start..start.saturating_add(replicas)))
        }
        _ => (set.spec.retention.when_deleted, None),
    };
    if policy != RetentionPolicy::Delete {
        return Ok(Vec::new());
    }
    let is_given_up = |claim: &Claim, ordinal: u32| match &remaining {
        Some(remaining) => set.ordinals().contains(&ordinal) && !remaining.contains(&ordinal),
        None => set.ordinals().contains(&ordinal) || claim.metadata.is_owned_by(&set.metadata.uid),
    };
    let mut claims = context.facts.claims_in(&set.metadata.namespace)?;
    claims.retain(|claim| {
        set.ordinal_of(&claim.metadata.name).is_some_and(|ordinal| {
            // The garbage collector spares a claim that something else also owns.
            let mut owners = claim.metadata.owner_references.iter();
            is_given_up(claim, ordinal)
                && owners.all(|owner| owner.uid == set.metadata.uid || owner.name == set.pod_name(ordinal))
        })
    });
    Ok(claims)
}

/// What a workload that is being deleted must note on its claims. `taken` are the claims that go with it, whose records
/// hold their application and their group.
pub fn notes(context: &Context, taken: &[Claim], now: Timestamp) -> Known<Vec<(Claim, WorkloadNote)>> {
    let Context { request, facts, config, .. } = *context;
    let workload = facts.workload(&request.subject)?.filter(|_| matches!(request.change, Change::Delete { .. }));
    let Some(workload) = workload.filter(|found| found.has_claims() || found.kind.custom().is_some()) else {
        return Ok(Vec::new());
    };
    let claims = lineage::claims_of(facts, workload)?;
    let mut notes = each(claims.iter().map(|claim| scope::note(facts, claim, workload, config, now)))?;

    let taken: HashSet<&str> = taken.iter().map(|claim| &*claim.metadata.uid).collect();
    let is_kept_later = |claim: &Claim| {
        let stays = !claim.metadata.is_terminating() && !taken.contains(&*claim.metadata.uid);
        Ok(stays && fate::is_wanted(facts, claim, config, now)?)
    };
    let kept_later = each(claims.iter().map(|claim| is_kept_later(claim)))?;
    let (noted, staying): (Vec<&mut WorkloadNote>, Vec<&Claim>) = notes
        .iter_mut()
        .zip(claims.iter().copied())
        .zip(kept_later)
        .filter(|(_, is)| *is)
        .map(|(pair, _)| pair)
        .unzip();
    for ((note, claim), found) in noted.into_iter().zip(&staying).zip(Belonging::of(facts, &staying, config, now)?) {
        note.application = Some(found.application).filter(|it| *it != Application::of(&claim.metadata));
        note.group = found.group;
    }
    let is_news =
        |(claim, note): &(&Claim, WorkloadNote)| !note.is_empty() || !WorkloadNote::on(&claim.metadata).is_empty();
    Ok(claims.into_iter().zip(notes).filter(is_news).map(|(claim, note)| (claim.clone(), note)).collect())
}

/// The labels that an orphaning deletion hands down to each claim of its workload. Whoever makes that again may leave
/// them out.
pub fn heirs(context: &Context) -> Known<Vec<(Meta, StringMap)>> {
    let Context { request, facts, .. } = *context;
    let workload = if is_orphaning(context)? { facts.workload(&request.subject)? } else { None };
    let Some(workload) = workload else { return Ok(Vec::new()) };
    let heir = |claim: &Claim| {
        let labels = workload.metadata.labels_to_hand_down(&claim.metadata);
        (!labels.is_empty() && !claim.is_ephemeral()).then(|| (claim.metadata.clone(), labels))
    };
    Ok(lineage::claims_of(facts, workload)?.into_iter().filter_map(heir).collect())
}
