//! What `restore` says before it asks, and when it is done.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::cli::Result;
use crate::cli::confirmation::show_plan;
use crate::cli::output::{note, print};
use crate::model::text::{few, listed, printable, shell};
use crate::model::units::{show_age, show_time};
use crate::model::{Entry, Pod, Ref, keys};
use crate::policy::restore::{DiskPlan, Plan, SecretAction, SecretStep, Source};
use crate::trash::restore::{Chosen, Search, sequel};
use crate::trash::secrets::NOT_KEPT;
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

/// Prints the plan. `requests` are the Secrets that a team's command will ask the server to put back.
pub fn show(plan: &Plan, requests: impl Iterator<Item = String>) {
    let (namespaces, secrets) = (plan.namespaces.iter().map(ToString::to_string), plan.secrets.iter());
    let first: Vec<String> = namespaces.chain(secrets.map(ToString::to_string)).chain(requests).collect();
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

/// What a restore knows of its disks' Secrets.
pub enum Passwords {
    /// `trash.secrets` is off.
    NotKept,
    /// The user may not read the copies.
    Unreadable,
    /// They are in the plan.
    Planned,
    /// The server has restored them, and has left these lines for the user.
    Served(Vec<String>),
}

pub async fn show_what_is_left(trash: Trash<'_>, plan: &Plan, passwords: Passwords) -> Result {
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
    let readers = plan.secrets.iter().flat_map(|secret| &secret.readers).filter(|pod| !stopped.contains(pod));
    steps.extend(readers.map(SecretStep::restart_advice));
    let not_on_the_disk = |advice: &str| format!("A generated password or key is not on the disk: {advice}.");
    match passwords {
        Passwords::Served(lines) => {
            steps.extend(lines);
        }
        Passwords::Planned => steps.extend(steps_for_secrets(plan, &in_place, !unused.is_empty())),
        _ if in_place.is_empty() => {}
        Passwords::NotKept => steps.push(not_on_the_disk("if its Secret was made again, put the old one back")),
        Passwords::Unreadable => steps.push(not_on_the_disk("a cluster's administrator can restore its Secret")),
    }
    if !steps.is_empty() {
        print("Left to do:");
    }
    steps.iter().unique().for_each(|step| _ = print(&format!("  - {}", printable(step))));
    Ok(())
}

fn steps_for_secrets(plan: &Plan, in_place: &[&DiskPlan], awaits_install: bool) -> Vec<String> {
    let has_secret =
        |disk: &&&DiskPlan| plan.secrets.iter().flat_map(|it| &it.needed_by).any(|it| it.claim == disk.goal.target);
    let without: Vec<&String> =
        in_place.iter().filter(|disk| !has_secret(disk)).map(|disk| &disk.goal.target.name).collect();
    let mut steps = Vec::from_iter(without.first().map(|_| format!("For {}: {NOT_KEPT}", listed("claim", &without))));
    let left = plan.secrets.iter().filter(|step| matches!(step.action, SecretAction::Leave(_)));
    steps.extend(left.map(|step| format!("If logins fail, put back {}: {}", step.target, step.command())));
    if awaits_install && plan.secrets.iter().any(SecretStep::writes) {
        steps.push("If the install generates a password again, run `holdfast restore --all` once more.".into());
    }
    steps
}
