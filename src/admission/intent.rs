//! Works out what a reviewed request would do.

use itertools::Itertools;
use serde::Deserialize;

use super::envelope::{Envelope, Malformed, check_names};
use super::reviewed::Reviewed;
use super::trash_steps::RecordChange;
use crate::model::{Kind, Record};
use crate::policy::approval::{self, StampChange};
use crate::policy::{Change, Hints, Reclaim, Request};

/// What a write changes, beyond what the rules ask about.
#[derive(Default)]
pub struct Edit {
    pub stamp: StampChange,
    pub has_annotations: bool,
    pub record_change: Option<Box<RecordChange>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeleteOptions {
    grace_period_seconds: Option<i64>,
    orphan_dependents: Option<bool>,
    propagation_policy: Option<String>,
}

/// The request as the rules see it. None for an operation that no rule is about.
pub fn of(envelope: Envelope<impl Into<Reviewed>>, kind: Kind, edit: &mut Edit) -> Result<Option<Request>, Malformed> {
    let new = || envelope.object.map(Into::<Reviewed>::into).ok_or_else(|| Malformed::missing("request.object"));
    let old = || envelope.old_object.map(Into::<Reviewed>::into).ok_or_else(|| Malformed::missing("request.oldObject"));

    let (object, change): (Reviewed, Change) = match (envelope.operation.as_str(), kind, envelope.sub_resource.as_str())
    {
        ("CREATE", Kind::Pod, "") => {
            let pod = new()?;
            let named = pod.spec.volumes.0.iter().filter_map(|volume| volume.claim());
            let claims = named.filter(|name| name.len() <= 253).sorted().dedup().map(String::from).collect();
            edit.has_annotations = pod.metadata.annotations.is_some();
            (pod, Change::CreatePod { claims })
        }
        ("CREATE", Kind::Claim | Kind::Volume, "") => {
            let new = new()?;
            edit.stamp = approval::stamp(None, &new.metadata.approval(), "");
            (new, Change::Update { strips_finalizer: false, reclaim: None })
        }
        ("UPDATE", Kind::Claim | Kind::Volume, "" | "status") => {
            let (old, new) = (old()?, new()?);
            let (was, is) = (&old.metadata, &new.metadata);
            edit.stamp = approval::stamp(Some(&was.approval()), &is.approval(), &was.uid);
            edit.record_change = RecordChange::between(&old, &new).filter(|_| kind == Kind::Volume);
            let destroys = |object: &Reviewed| object.spec.persistent_volume_reclaim_policy.destroys();
            // A write by hand is one that changes neither the record, as Holdfast's writes do, nor the finalizers, as a
            // provisioner's do.
            let is_by_hand = was.trash_record() == is.trash_record()
                && was.finalizers.0 == is.finalizers.0
                && envelope.sub_resource.is_empty();
            let reclaim = match (is.trash_record().is_some() && !destroys(&old), destroys(&new)) {
                (false, _) => None,
                (true, true) => Some(Reclaim::Destroy),
                (true, false) => is_by_hand.then_some(Reclaim::Unchanged),
            };
            let change = Change::Update {
                strips_finalizer: was.has_protection_finalizer() && !is.has_protection_finalizer(),
                reclaim,
            };
            (old, change)
        }
        ("UPDATE", Kind::StatefulSet, subresource @ ("" | "scale")) => {
            let (old, spec, is_whole) = (old()?, new()?.spec, subresource.is_empty());
            let when_scaled = is_whole.then_some(spec.persistent_volume_claim_retention_policy.when_scaled);
            (
                old,
                Change::Scale { replicas: spec.replicas, start: is_whole.then_some(spec.ordinals.start), when_scaled },
            )
        }
        ("DELETE", _, "") => {
            let old = old()?;
            let options = envelope.options.map(|raw| serde_json::from_str::<DeleteOptions>(raw.get())).transpose();
            let options =
                options.map_err(|error| Malformed::new("request.options is not valid", error))?.unwrap_or_default();
            let by_policy = options.propagation_policy.map(|policy| policy == "Orphan");
            match (kind, options.grace_period_seconds) {
                // The same request is reviewed again once it has set the pod's grace period to zero.
                (Kind::Pod, Some(0)) if old.metadata.deletion_grace_period_seconds != Some(0) => {
                    (old, Change::ForceDelete)
                }
                (Kind::Pod, _) => return Ok(None),
                _ => (old, Change::Delete { orphan: options.orphan_dependents.or(by_policy) }),
            }
        }
        _ => return Ok(None),
    };

    let Reviewed { metadata, spec, status } = object;
    // `request.name` is empty in a collection delete, and a new pod may have only a prefix so far.
    let name = if metadata.name.is_empty() { &metadata.generate_name } else { &metadata.name };
    let is_kept = !spec.persistent_volume_reclaim_policy.destroys()
        && metadata
            .trash_record()
            .and_then(|text| Record::decode(text).ok())
            .is_some_and(|record| record.policy.destroys());
    let bound_in = spec.claim_ref.filter(|_| status.phase == "Bound" || is_kept).map(|claim| claim.namespace);
    check_names([name, &metadata.uid].into_iter().chain(&bound_in))?;
    let is_namespaced = kind.is_namespaced();
    if is_namespaced && envelope.namespace.is_empty() {
        return Err(Malformed::missing("request.namespace"));
    }
    let request = Request {
        subject: kind.named(if is_namespaced { &envelope.namespace } else { "" }, name),
        user: envelope.user_info.into(),
        change,
        hints: Hints {
            protected: metadata.is_protected(),
            terminating: metadata.deletion_timestamp.is_some(),
            bound_in,
        },
        uid: metadata.uid,
    };
    Ok(Some(request))
}
