//! `protected`: the request deletes something that the label `holdfast.dev/protect=true` covers.

use itertools::Itertools;

use super::{Concern, Context};
use crate::model::{Kind, Ref};
use crate::policy::{Known, Objection, deletion, each, operators, protection};

/// Objects to deleting a labelled namespace, StatefulSet or custom resource, whatever claims it has, and to
/// whatever deletes a protected claim.
pub fn check(context: &Context) -> Known<Option<Concern>> {
    let Context { request, facts, .. } = *context;
    let kind = request.subject.kind;
    if request.deletes(kind)
        && (kind == Kind::Namespace || kind.is_stateful())
        && facts.meta(&request.subject)?.is_some_and(|live| live.is_protected())
        && !deletion::is_orphaning(context)?
        && !is_remade_by_operator(context)?
    {
        return Ok(Some(Objection::Protected { labelled: vec![request.subject.clone()], claims: Vec::new() }.into()));
    }
    let resources = deletion::resources_of_definition(context)?.into_iter();
    let labelled: Vec<Ref> =
        resources.filter(|found| found.metadata.is_protected()).map(|found| found.to_ref()).collect();
    if !labelled.is_empty() {
        return Ok(Some(Objection::Protected { labelled, claims: Vec::new() }.into()));
    }
    let live = deletion::claims(context)?.into_iter().filter(|claim| !claim.metadata.is_terminating());
    let mut covered = each(live.map(|claim| Ok((claim, protection::labels_over(facts, claim)?))))?;
    covered.retain(|(_, labels)| !labels.is_empty());
    let claims: Vec<String> = covered.iter().map(|(claim, _)| claim.metadata.name.clone()).collect();
    let labelled = covered.into_iter().flat_map(|(_, labels)| labels).sorted().dedup().collect();
    Ok((!claims.is_empty()).then(|| Objection::Protected { labelled, claims }.into()))
}

/// An operator may copy its resource's labels to a StatefulSet, and deletes that to change it.
fn is_remade_by_operator(context: &Context) -> Known<bool> {
    Ok(context.request.deletes(Kind::StatefulSet)
        && deletion::claims(context)?.is_empty()
        && operators::operates_subject(context)?)
}
