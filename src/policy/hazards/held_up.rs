//! What Holdfast's own refusals hold up, each with the way through.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Hazard, HazardKind, Severity};
use crate::model::text::{few, shell};
use crate::model::units::{show_duration, show_time};
use crate::model::{Claim, Config, Entry, Kind, Meta, Volume, Workload, keys, tracking};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{self, Fate};
use crate::policy::wording::commands;
use crate::policy::{Facts, Known, collection, each, if_readable, lineage, owners, protection};

/// Controllers, the garbage collector among them, retry at most 1000 s apart. After this long one has stopped.
const RETRIES_WITHIN: SignedDuration = SignedDuration::from_mins(20);

/// Who was last refused the object's deletion, and when.
fn refusal_on(object: &Meta) -> Option<(&str, Timestamp)> {
    object.annotation(keys::REFUSED_BY).zip(object.time(keys::REFUSED_AT)).filter(|_| !object.is_terminating())
}

/// Whether one of the checks below could find anything. This needs no read.
pub fn is_suspect(object: &Meta) -> bool {
    refusal_on(object).is_some()
}

/// The command that takes the note of a refusal off.
fn forget_refusal(kind: Kind, object: &Meta) -> String {
    let notes = [keys::REFUSED_BY, keys::REFUSED_AT, keys::REFUSED_OWNERS].map(|key| format!("{key}-")).join(" ");
    format!("kubectl annotate {} {notes}", object.to_ref(kind).args())
}

/// A refused deletion is still open if the garbage collector will retry it, or if everything else went and left
/// the claim behind. Someone who was refused and left the workload in place has dropped the matter.
pub fn claim_deletion(facts: &Facts, claim: &Claim, config: &Config, now: Timestamp) -> Known<Option<Hazard>> {
    let (meta, object) = (&claim.metadata, claim.to_ref());
    let Some((by, at)) = refusal_on(meta) else { return Ok(None) };
    let is_retried = now.duration_since(at) < RETRIES_WITHIN && collection::is_refused_garbage(facts, meta)?;
    let is_left_behind = || {
        Ok(facts.workloads_naming(&object)?.is_empty()
            && lineage::stateful_workloads_of(facts, claim)?.is_empty()
            && owners::live_pods(facts, claim)?.is_empty())
    };
    if !is_retried && !is_left_behind()? {
        return Ok(None);
    }

    let labelled = protection::labels_over(facts, claim)?;
    let fate = fate::disk_of(facts, claim, Occasion::Deletion, config, now)?.map(|disk| disk.fate);
    let data = match &fate {
        Some(Fate::Kept(retention) | Fate::ToKeep(retention) | Fate::Held(retention)) => {
            format!("its disk then goes into the trash for {}", show_duration(*retention))
        }
        Some(Fate::Destroyed(_)) => "its disk is then destroyed".into(),
        Some(Fate::Retained { .. }) => "its disk stays".into(),
        None => "it has no disk".into(),
    };
    let mut finish: Vec<String> = labelled.iter().map(commands::unprotect).collect();
    finish.extend(is_retried.then(|| format!("holdfast approve {}", object.args())));
    finish.push(format!("kubectl delete {} --ignore-not-found --wait=false", object.args()));

    let mut call_off = forget_refusal(Kind::Claim, meta);
    let (severity, outcome) = if is_retried {
        call_off =
            format!("{} && {call_off}", commands::patch(&object, &json!({"metadata": {"ownerReferences": null}})));
        let owners = few(meta.owner_references.iter());
        let severity = if matches!(fate, Some(Fate::Destroyed(_))) { Severity::DataLoss } else { Severity::Outage };
        (
            severity,
            format!(
                "its owner {owners} is gone, and the garbage collector retries its deletion until it passes; {data}"
            ),
        )
    } else {
        let at = show_time(at);
        (
            Severity::Stuck,
            format!("its deletion by {by} was refused at {at}, and nothing uses it now; if you finish that, {data}"),
        )
    };
    let found = HazardKind::RefusedDeletion.on_claim(claim, outcome, finish.join(" && "));
    Ok(Some(Hazard { severity, call_off: Some(call_off), ..found }))
}

/// A volume whose deletion a service account keeps being refused, as a storage system's controller is.
pub fn volume_deletion(facts: &Facts, volume: &Volume, now: Timestamp) -> Known<Option<Hazard>> {
    let refusal = refusal_on(&volume.metadata).filter(|(_, at)| now.duration_since(*at) < RETRIES_WITHIN);
    let (Some((by, at)), object) = (refusal, volume.to_ref()) else { return Ok(None) };
    let claim = facts.claim_of(volume)?.filter(|claim| !claim.metadata.is_terminating());
    let (why, fix) = match (claim, Entry::keeping(volume)) {
        (Some(claim), _) => (
            format!("it is bound to {}; an approval lets it through for an hour", claim.to_ref()),
            format!("holdfast approve {}", object.args()),
        ),
        (None, Some(entry)) => (
            format!("it is kept {}; a purge destroys its disk now", entry.term()),
            format!("holdfast trash purge {}", object.args()),
        ),
        (None, None) => return Ok(None),
    };
    let outcome = format!(
        "its deletion by {by} was last refused at {}, as {why}. If that account may delete any volume, add it to \
         exempt.users in Holdfast's config",
        show_time(at)
    );
    let found = HazardKind::RefusedDeletion.on_volume(volume, outcome, fix);
    Ok(Some(Hazard { call_off: Some(forget_refusal(Kind::Volume, &volume.metadata)), ..found }))
}

/// A StatefulSet whose deletion was refused, while `helm uninstall` went on to remove its Service.
pub fn uninstall(facts: &Facts, set: &Workload) -> Known<Option<Hazard>> {
    let (meta, service) = (&set.metadata, Kind::Service.named(&set.metadata.namespace, &set.spec.service_name));
    let Some(((by, at), release)) = refusal_on(meta).zip(tracking::release_of(meta)) else { return Ok(None) };
    if service.name.is_empty() || facts.meta(&service)?.is_some() {
        return Ok(None);
    }
    let outcome = format!(
        "its deletion by {by} was refused at {}, and {service} has gone, as after `helm uninstall`; its pods run on, cut \
         off, and the release's Secrets may have gone too",
        show_time(at)
    );
    let release = format!("{} -n {}", shell(release), shell(&meta.namespace));
    let put_back = format!("helm rollback {release} \"$(helm history {release} --max 1 | awk 'END {{print $1}}')\"");
    let claims = lineage::claims_of(facts, set)?;
    let labelled = each(claims.iter().map(|claim| protection::labels_over(facts, claim)))?.concat();
    let labelled = meta.is_protected().then(|| set.to_ref()).into_iter().chain(labelled).unique();
    let finish = labelled.map(|object| commands::unprotect(&object)).chain([format!("helm uninstall {release}")]);
    let found = Hazard::new(HazardKind::HalfUninstalled, Kind::StatefulSet, meta, outcome, put_back);
    Ok(Some(Hazard { give_up: Some(finish.collect_vec().join(" && ")), ..found }))
}

/// The ReplicaSets whose new pods are refused, because they name this terminating claim.
pub fn rollouts(facts: &Facts, claim: &Claim) -> Known<Vec<Hazard>> {
    let is_refused =
        |set: &&Workload| set.status.has_refused_pods && set.is_short_of_pods() && set.names(&claim.metadata.name);
    let sets = if_readable(facts.every_workload(Kind::ReplicaSet, &claim.metadata.namespace))?.unwrap_or_default();
    let hazard = |set: &Workload| {
        let outcome = format!(
            "its new pods are refused for as long as {} is terminating, so its rollout waits; it goes on once the claim \
             has been restored, or has gone",
            claim.to_ref()
        );
        let fix = match claim.volume() {
            Some(_) => format!("holdfast restore {}", claim.to_ref().args()),
            None => format!("holdfast explain {}", claim.to_ref().args()),
        };
        Hazard::new(HazardKind::RefusedPods, Kind::ReplicaSet, &set.metadata, outcome, fix)
    };
    Ok(sets.into_iter().filter(is_refused).map(hazard).collect())
}
