//! Whether a request comes from the operator of the custom resource that a claim belongs to.

use super::context::Context;
use super::lineage::Lineage;
use super::objection::Blocker;
use super::trash::scope;
use super::{Known, Objection, each, owners};
use crate::model::user::{Permission, Right};
use crate::model::{Claim, Meta, OwnerRef};

/// What a user's permissions say about some custom resources.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    Stranger,
    /// The account has `edit` or a wildcard, as a pipeline's or a GitOps controller's has, so its permissions prove
    /// nothing.
    Editor,
    Operator,
}

/// Asks whether the user is a service account that may update this subresource of one of the resources.
fn relation(context: &Context, resources: &[OwnerRef], subresource: &'static str) -> Known<Relation> {
    let Context { request, facts, config, .. } = *context;
    let user = &request.user;
    if !config.exempt.operators || !user.is_service_account() || user.is_control_plane() {
        return Ok(Relation::Stranger);
    }
    let may = |right: Right| {
        facts.is_granted(Permission { user: user.clone(), namespace: request.subject.namespace.clone(), right })
    };
    let updates = resources.iter().map(|resource| Right::Update(resource.clone(), subresource));
    Ok(match each(updates.map(may))?.contains(&true) {
        false => Relation::Stranger,
        true if each([Right::Wildcard, Right::Impersonate].map(may))?.contains(&true) => Relation::Editor,
        true => Relation::Operator,
    })
}

/// The custom resources that control the request's subject, the nearest first.
fn resources_over_subject(context: &Context) -> Known<Vec<OwnerRef>> {
    let Context { request, facts, .. } = *context;
    let Some(controller) = facts.meta(&request.subject)?.and_then(Meta::controller) else { return Ok(Vec::new()) };
    let lineage = Lineage::above(facts, request.subject.clone(), Some(controller))?;
    let nearest = || Vec::from_iter(controller.is_custom().then(|| controller.clone()));
    Ok(lineage.map_or_else(nearest, |lineage| lineage.resources()))
}

/// Whether the user operates a custom resource that controls the request's subject.
pub fn operates_subject(context: &Context) -> Known<bool> {
    let is_candidate = context.request.user.is_service_account();
    Ok(is_candidate && relation(context, &resources_over_subject(context)?, "status")? == Relation::Operator)
}

/// Whether the user runs the jobs that a scratch claim belongs to. Argo Workflows' controller has no permission on
/// a status, so one on the finalizers counts here too.
pub fn runs_jobs_of(context: &Context, claim: &Claim) -> Known<bool> {
    let owners: Vec<OwnerRef> = claim
        .metadata
        .owner_references
        .iter()
        .filter(|owner| owner.is_custom())
        .cloned()
        .chain(scope::job_over_set_of(context.facts, claim, context.config)?)
        .collect();
    Ok(relation(context, &owners, "status")? == Relation::Operator
        || relation(context, &owners, "finalizers")? == Relation::Operator)
}

/// Whether the objection is lifted because the user is the operator: of the subject's own resource, or of
/// everything that is in the way.
pub fn is_waived(context: &Context, objection: &Objection) -> Known<bool> {
    let Context { request, facts, .. } = *context;
    let blockers: &[Blocker] = match objection {
        _ if !request.user.is_service_account() => return Ok(false),
        Objection::ClaimNeeded { workloads: blockers } | Objection::ClaimInUse { blockers, .. } => blockers,
        Objection::Cascade { .. } => return operates_subject(context),
        _ => return Ok(false),
    };
    if operates_subject(context)? {
        return Ok(true);
    }
    let standings = each(blockers.iter().map(|blocker| relation(context, &blocker.resources, "status")))?;
    Ok(match (standings.into_iter().min(), facts.claim(&request.subject)?) {
        (Some(Relation::Operator), _) => true,
        (Some(Relation::Editor), Some(claim)) => {
            blockers.iter().all(|blocker| blocker.is_wanted_by_resource) && owners::live_pods(facts, claim)?.is_empty()
        }
        _ => false,
    })
}
