//! What `restore` says before it asks, and when it is done.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::cli::Result;
use crate::cli::confirmation::show_plan;
use crate::cli::output::{note, print};
use crate::model::text::{few, listed, printable, shell};
use crate::model::units::{show_age, show_time};
use crate::model::{Entry, Pod, Ref, keys};
use crate::policy::restore::{DiskPlan, Plan, Source};
use crate::trash::restore::{Chosen, Search, sequel};
use crate::trash::secrets::SecretPlan;
use crate::trash::{Sources, Trash};

pub fn say_nothing(trash: Trash<'_>, message: &str) {
    print(message);
    if trash.is_team() {
        note(
            "note: you see the disks that have a KeptVolume; a cluster's administrator can reach others, such as those of \
             an earlier namespace of this name",
        );
    }
}

/// One of several disks that a claim could get.
pub fn describe(Source { volume, record, .. }: &Source) -> String {
    let made = volume.metadata.creation_timestamp.map(show_time).unwrap_or_default();
    let fate = match volume.metadata.annotation(keys::TRASH_RECORD) {
        Some(_) => format!("kept {} by {}: {}", show_time(record.kept_at), record.kept_by, record.reason),
        None => volume.status.phase.clone(),
    };
    format!("{} ({}), made {made}, {fate}", volume.to_ref().short(), volume.spec.capacity.storage)
}

pub fn show(plan: &Plan, secrets: &[SecretPlan]) {
    let first: Vec<String> =
        plan.namespaces.iter().map(ToString::to_string).chain(secrets.iter().map(SecretPlan::describe)).collect();
    if !first.is_empty() {
        show_plan("First:", &first);
    }
    let mut disruptions = Vec::new();
    for DiskPlan { source, goal, actions, notes, removals, .. } in &plan.disks {
        let (target, volume) = (&goal.target, source.volume.to_ref());
        let origin = if source.superseded_at.is_some() { ", from an earlier namespace of this name" } else { "" };
        let title = format!("Restore {target} in {} from {volume}{origin} ({}):", target.namespace, history(source));
        show_plan(&title, actions.iter().map(ToString::to_string));
        notes.iter().for_each(|text| note(&format!("note: {text}")));
        for removal in removals {
            let running = removal.evicted.iter().filter(|pod| !pod.is_finished());
            let (claim, is_same_disk) =
                (removal.claim.to_ref().qualified(), removal.claim.volume() == Some(&volume.name));
            let loses = if is_same_disk { "restarts" } else { "loses the disk that it has now" };
            disruptions.extend(running.map(|pod| format!("{} {loses}, on claim {claim}", pod.to_ref())));
        }
    }
    if !disruptions.is_empty() {
        show_plan("Warning: this takes disks from running pods:", &disruptions);
    }
}

fn history(Source { volume, record, .. }: &Source) -> String {
    let Some(entry) = Entry::of(volume).filter(|entry| !entry.record.is_ahead()) else {
        return "not in the trash".into();
    };
    let lived = show_age(entry.age());
    let expiry = entry.expires_at().map_or("not expiring yet".into(), |at| format!("expires {}", show_time(at)));
    format!("deleted {} by {}, after living {lived}; {expiry}", show_time(record.kept_at), record.kept_by)
}

/// Points out a pod's other claim that could be restored too. A database that starts on its old data and an empty
/// log, or the reverse, can do itself harm.
pub async fn note_neighbours(search: &Search<'_>, sources: &Sources, plan: &Plan) -> Result {
    for claim in plan.removals().flat_map(|removal| &removal.neighbours).sorted().dedup() {
        if search.has_volume_for(sources, claim).await? {
            note(&format!(
                "note: a pod that this evicts also uses {claim}, which has a volume to restore as well; \
                 to bring them back together, add {}",
                shell(&claim.short())
            ));
        }
    }
    Ok(())
}

/// Warns of replicas that were lost together with these, and would stay on other disks.
pub fn note_siblings(all: &Sources, chosen: &Chosen) {
    let restored: BTreeSet<Ref> = chosen.values().map(|source| source.record.claim.to_ref()).collect();
    let in_place = chosen.iter().filter(|(target, source)| target.name == source.record.claim.name);
    let lost = all.lost_with(in_place.map(|(_, source)| &source.record));
    let left: Vec<String> = lost.difference(&restored).map(|claim| shell(&claim.short())).collect();
    if !left.is_empty() {
        note(&format!(
            "warning: this restores only some of the replicas that were lost together, and a database may copy an empty \
             one over a restored one; to bring them back together, add {}",
            few(left).replace(", ", " ")
        ));
    }
}

/// `may_read_copies` is None where no Secret is kept.
pub async fn show_what_is_left(
    trash: Trash<'_>,
    plan: &Plan,
    secrets: &[SecretPlan],
    may_read_copies: Option<bool>,
) -> Result {
    let in_place = plan.disks.iter().filter(|disk| disk.source.record.claim.named(&disk.goal.target.name).is_some());
    let in_place: Vec<&DiskPlan> = in_place.collect();
    let unused = sequel::unused(trash, &in_place.iter().map(|disk| &disk.goal.target).collect_vec()).await?;
    let mut steps = Vec::from_iter(unused.first().map(|_| {
        format!(
            "Install the application again: nothing uses {}.",
            listed("claim", &unused.iter().map(|claim| &claim.name).collect_vec())
        )
    }));
    for DiskPlan { source, goal, .. } in &in_place {
        steps.extend(sequel::steps_for(trash, &source.record.claim, unused.contains(&goal.target)).await?);
    }
    let stopped: BTreeSet<Ref> = plan.removals().flat_map(|removal| &removal.evicted).map(Pod::to_ref).collect();
    let readers = secrets.iter().flat_map(|secret| &secret.readers).filter(|pod| !stopped.contains(pod));
    for pod in readers.sorted().dedup() {
        steps.push(format!("Restart {pod}, which has read the newer Secret: kubectl delete {}", pod.args()));
    }
    let not_on_the_disk = |advice: &str| Some(format!("A generated password or key is not on the disk: {advice}."));
    steps.extend(match may_read_copies {
        _ if in_place.is_empty() && secrets.is_empty() => None,
        None => not_on_the_disk("if its Secret was made again, put the old one back"),
        Some(false) => not_on_the_disk("a cluster's administrator can restore its Secret"),
        Some(true) if secrets.iter().all(SecretPlan::exists) => None,
        Some(true) => Some("If the install generates a password again, run `holdfast restore --all` once more.".into()),
    });
    if !steps.is_empty() {
        print("Left to do:");
    }
    steps.iter().unique().for_each(|step| _ = print(&format!("  - {}", printable(step))));
    Ok(())
}
