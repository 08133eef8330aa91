//! What users read. A refusal is an instruction: the rule, what is in the way, the data's fate, the way through.

pub mod commands;
mod commits;
mod disks;

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::Timestamp;

use self::disks::Cascade;
use super::approval::InvalidApproval;
use super::objection::{Blocker, Excuse};
use super::restore::WhyStays;
use super::trash::fate::{Disk, Fate};
use super::verdict::Finding;
use super::{Objection, Verdict, Waiver};
use crate::model::text::{clip, few, listed, printable};
use crate::model::units::show_time;
use crate::model::{Decision, Entry, Kind, Ref, keys, tracking};

const TEARDOWN: &str = "For a teardown, see `holdfast trash purge --help`";

const FRESH_DISK: &str = "For a fresh disk, see `holdfast replace --help`. ";

const LEFT_ITS_CHART: &str = "If it is only leaving its chart, annotate it `helm.sh/resource-policy: keep`. ";

const UNLISTED: &str = "If this account applies a repository, add it to `deployers` in Holdfast's config.";

/// The API server cuts warnings once those of a request come to 4,096 characters, which leaves room for others'.
const WARNING_BYTES: usize = 1024;

/// How the warnings begin that give a command.
const COMMANDS: [&str; 2] = ["to undo: ", "to keep it for good: "];

impl Verdict {
    /// The whole message, if the request is refused.
    pub fn refusal(&self) -> Option<String> {
        let finding = self.refusing()?;
        let by_commit = self.way_by_commit(&finding.objection).filter(|_| self.is_by_deployer);
        let way_through = by_commit.unwrap_or_else(|| self.instruction(&finding.objection));
        let headline = format!("{}.", self.headline(finding));
        let unlisted = if self.is_by_unlisted_account { UNLISTED } else { "" }.into();
        Some(sentences([headline, self.prospect(finding), unlisted, self.approval_problem(), way_through]))
    }

    fn refusing(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.decision() == Decision::Deny)
    }

    /// What there is to warn of, if the request is let through. [`in_one_line`] joins it.
    pub fn warnings(&self, now: Timestamp) -> Vec<String> {
        let mut lines = Vec::new();
        for finding in self.findings.iter().filter(|finding| finding.decision() == Decision::Warn) {
            lines.push(self.headline(finding));
            match &finding.objection {
                Objection::NotKeptForGood { .. } => {
                    lines.push(format!("to keep it for good: {}", commands::drop_record(&self.subject)));
                }
                Objection::Cascade { snapshots, secrets, .. } => {
                    lines.extend(Cascade::of(&self.disks).details(self.subject.home(), now));
                    lines.extend(disks::companions(snapshots, secrets));
                }
                Objection::VolumeBound { .. } if self.volume.as_ref().and_then(Entry::keeping).is_some() => {}
                objection if objection.claim_at_stake().is_some() => lines.push(self.prospect(finding)),
                _ => {}
            }
        }
        let keeps_a_disk = self.disks.iter().any(|disk| matches!(disk.fate, Fate::Kept(_)));
        if self.is_by_unlisted_account && keeps_a_disk && self.mode.acts() && self.given_up().is_none() {
            lines.push(UNLISTED.into());
        }
        lines.into_iter().filter(|line| !line.is_empty()).collect()
    }

    /// What became of the disk, if a claim's deletion is let through and there is something to say: the trash was
    /// involved, or the user is being told something else anyway.
    pub fn disk_warnings(&self, now: Timestamp) -> Vec<String> {
        let is_worth_saying = |disk: &&Disk| match &disk.fate {
            Fate::Retained { is_recorded } => *is_recorded || self.is_notable(),
            Fate::Destroyed(loss) => loss.miss().is_some() || self.is_notable(),
            Fate::ToKeep(_) | Fate::Held(_) => true,
            Fate::Kept(_) => self.mode.acts(),
        };
        self.disks.iter().filter(is_worth_saying).flat_map(|disk| disk.outcome(now)).collect()
    }

    /// One line for the audit log, an Event or an annotation; empty if there is nothing to say.
    pub fn summary(&self) -> String {
        if let Some(refusal) = self.refusal() {
            return refusal;
        }
        let waiver = self.waiver.as_ref().map(|waiver| match waiver {
            Waiver::Approval { by, reason: Some(reason) } => format!("approved by {by}: {}", clip(reason, 256)),
            Waiver::Approval { by, reason: None } => format!("approved by {by}"),
            Waiver::Exemption => "the user is exempt".to_owned(),
            Waiver::Operator => "the user is its operator".to_owned(),
        });
        let owners = &self.departed_owners;
        let cause = (!owners.is_empty()).then(|| format!("it goes with its owner {}", few(owners)));
        self.findings.iter().map(|finding| self.headline(finding)).chain(waiver).chain(cause).join("; ")
    }

    fn headline(&self, finding: &Finding) -> String {
        let subject = &self.subject;
        let fact = match &finding.objection {
            Objection::ClaimNeeded { workloads } => {
                let needs = workloads.iter().map(|Blocker { object, ordinal, owner, .. }| {
                    let replica = ordinal.map(|ordinal| format!(" (replica {ordinal})")).unwrap_or_default();
                    let owner = owner.as_ref().map(|owner| format!(" of {owner}")).unwrap_or_default();
                    format!("{object}{replica}{owner}")
                });
                format!("{} {} {subject}", few(needs), if workloads.len() == 1 { "needs" } else { "need" })
            }
            Objection::ClaimOwned { owner } => format!("{subject} belongs to {owner}"),
            Objection::ClaimInUse { pods, blockers } => {
                let resources: Option<BTreeSet<_>> = blockers.iter().map(|blocker| blocker.resources.last()).collect();
                let (count, users) = match resources {
                    Some(resources) => (resources.len(), few(resources)),
                    None => (pods.len(), listed("pod", pods)),
                };
                format!("{users} {} {subject}", if count == 1 { "uses" } else { "use" })
            }
            Objection::ClaimTerminating { claims } => {
                let names: Vec<&String> = claims.iter().map(|claim| &claim.name).collect();
                format!("{subject} refers to terminating {}", listed("claim", &names))
            }
            Objection::VolumeBound { claim } => format!("{subject} is bound to claim {}", claim.qualified()),
            Objection::VolumeKept { claim } => format!("{subject} is in the trash for claim {}", claim.qualified()),
            Objection::DiskInUse { volume, claim, is_kept } => {
                let relation = if *is_kept { "is in the trash for" } else { "is bound to" };
                format!("this destroys the data of {volume}, which {relation} claim {}", claim.qualified())
            }
            Objection::DiskStaysBehind => format!(
                "{subject} is Retain, so its disk stays behind and is billed until you delete it at your provider"
            ),
            Objection::PolicySetBack { claim } => {
                format!("{subject} is kept for claim {}, and this lets its disk be destroyed", claim.qualified())
            }
            Objection::NotKeptForGood { claim, is_ahead, expires_at } => {
                let end = match expires_at {
                    _ if *is_ahead => "its reclaim policy will go back".into(),
                    Some(time) => format!("its disk is destroyed at {}", show_time(*time)),
                    None => "its disk is destroyed when it expires".into(),
                };
                format!("{subject} is kept for claim {} only for a while: {end}", claim.qualified())
            }
            Objection::StillMounted { pods, .. } => format!("{subject} may still be mounted by {}", few(pods)),
            Objection::ForceDelete { node, claims } => format!(
                "{subject} may go on writing to {} on node {node}, which is Ready, while its successor starts",
                listed("claim", claims)
            ),
            Objection::Cascade { .. } => Cascade::of(&self.disks).headline(subject),
            Objection::Protected { labelled, .. } if labelled == std::slice::from_ref(subject) => {
                format!("{subject} is labelled {}=true", keys::PROTECT)
            }
            Objection::Protected { labelled, claims } if claims.is_empty() => {
                format!("this deletes {}, labelled {}=true", few(labelled), keys::PROTECT)
            }
            Objection::Protected { labelled, claims } => {
                format!("this deletes {}, which the label on {} protects", listed("claim", claims), few(labelled))
            }
        };
        let excuse = match &finding.excuse {
            Some(Excuse::DeadNode(node)) => format!(", but its node {node} is gone"),
            Some(Excuse::OnlyOldPods) => ", but the workload's current template no longer names it".into(),
            Some(Excuse::NoData) => ", but has no volume yet".into(),
            Some(Excuse::ClaimIsLive) => " if the claim goes while Holdfast is down".into(),
            Some(Excuse::DestroysNothing) => ", even if you set Retain".into(),
            Some(Excuse::UnknownKind) => ", which may still need it".into(),
            Some(Excuse::Unused) => "; the trash cannot keep it".into(),
            Some(Excuse::Deployer) => "; a deployer may delete it, as its disk is kept".into(),
            Some(Excuse::DeclaredVolume) => "; a deployer may delete it, as it is Retain".into(),
            Some(Excuse::NoLoss) | None => String::new(),
        };
        format!("[{}] {fact}{excuse}", finding.objection.rule())
    }

    /// What would become of the data. Empty where the objection's own words say it.
    fn prospect(&self, finding: &Finding) -> String {
        match (&finding.objection, self.disks.as_slice()) {
            (Objection::VolumeBound { .. }, [Disk { fate: Fate::Retained { .. }, .. }]) => {
                "Once the claim goes, its disk would be left with no object.".into()
            }
            (Objection::VolumeBound { .. }, [Disk { volume: Some(volume), .. }]) if volume.is_marked() => {
                "Once the claim goes, only the backstop would hold its disk.".into()
            }
            (Objection::VolumeBound { .. }, _) => {
                "Once the claim goes, its disk would be destroyed: a deleted volume cannot be kept.".into()
            }
            (Objection::Cascade { .. }, _) => String::new(),
            (Objection::Protected { .. }, [_, ..]) if self.subject.kind != Kind::Claim => {
                format!("Without the label, {}.", Cascade::of(&self.disks).headline(&self.subject))
            }
            (_, [disk]) => disk.prospect(),
            _ => String::new(),
        }
    }

    /// The way through, with at most one command. `explain` gives the commands for the safe order.
    fn instruction(&self, objection: &Objection) -> String {
        let subject = &self.subject;
        match objection {
            Objection::ClaimNeeded { .. } | Objection::ClaimInUse { .. } => {
                let is_replicas = matches!(objection, Objection::ClaimNeeded { workloads } if workloads.iter().any(Blocker::is_plain_replica));
                let other_way = match self.claims.first() {
                    Some(claim) if tracking::release_of(&claim.metadata).is_some() => LEFT_ITS_CHART,
                    _ if is_replicas => FRESH_DISK,
                    _ => "",
                };
                format!("{other_way}Delete the workload first, or {}", self.approval_hint())
            }
            Objection::ClaimTerminating { claims } => format!(
                "The pod would never start. Wait until the claim is gone, or save its data: holdfast restore {}",
                claims.first().map(Ref::args).unwrap_or_default()
            ),
            Objection::VolumeBound { .. } => {
                format!("{TEARDOWN}. Delete the claim instead, or {}", self.approval_hint())
            }
            Objection::VolumeKept { .. } | Objection::PolicySetBack { .. } => {
                format!("{TEARDOWN}. To destroy its data now: holdfast trash purge {}", subject.args())
            }
            Objection::DiskInUse { volume, is_kept: true, .. } => {
                format!("To destroy it now: holdfast trash purge {}", volume.args())
            }
            Objection::DiskInUse { claim, .. } => format!(
                "Delete its workload and the claim instead; for the commands, run: holdfast explain {}",
                claim.args()
            ),
            Objection::DiskStaysBehind | Objection::NotKeptForGood { .. } | Objection::ClaimOwned { .. } => {
                String::new()
            }
            Objection::StillMounted { .. } => {
                format!(
                    "Without its finalizer it can be deleted during a write. Stop the pods first, or {}",
                    self.approval_hint()
                )
            }
            Objection::ForceDelete { .. } => {
                format!(
                    "Two writers can corrupt the data. Let it stop in its own time: kubectl delete {}",
                    subject.args()
                )
            }
            Objection::Cascade { claims, .. } => format!(
                "It takes {}. {}",
                if claims.is_empty() { "snapshots or Secrets".into() } else { listed("claim", claims) },
                match subject.kind {
                    Kind::Namespace => format!(
                        "Delete its workloads and claims first; for the commands, run: holdfast explain {}",
                        subject.args()
                    ),
                    Kind::Definition => "Delete its resources first.".into(),
                    Kind::Custom(_) => format!(
                        "Have it leave them, and delete those by name: kubectl delete {} --cascade=orphan",
                        subject.args()
                    ),
                    _ => format!(
                        "Have it keep its claims, and delete those by name: {}",
                        commands::retain_claims(subject)
                    ),
                },
            ),
            Objection::Protected { labelled, .. } => format!(
                "No approval lifts that. To give up the data, remove the label first: {} {}-",
                commands::kubectl("label", labelled),
                keys::PROTECT
            ),
        }
    }

    fn approval_hint(&self) -> String {
        format!("approve and repeat: {}", commands::approve(&self.subject, &self.uid, self.invalid_approval))
    }

    /// Why the approval that the object has does not count. Empty if it has none.
    fn approval_problem(&self) -> String {
        String::from(match self.invalid_approval {
            None => "",
            Some(InvalidApproval::WrongUid) => "Its approval is not for this object's UID.",
            Some(InvalidApproval::Unstamped) => "Its approval has no stamp.",
            Some(InvalidApproval::Future) => "Its approval is dated in the future.",
            Some(InvalidApproval::Lapsed) => "Its approval has lapsed.",
        })
    }

    /// The refusal of a request whose rules could not be checked.
    pub fn unchecked_refusal(&self, cause: &str) -> String {
        let subject = &self.subject;
        let prospect = match (subject.kind, self.disks.as_slice()) {
            (Kind::Claim, [disk]) => disk.prospect(),
            _ => "Its data may be destroyed if it goes.".into(),
        };
        let way_through = match subject.kind {
            Kind::Claim | Kind::Volume => format!("Try again, or {}", self.approval_hint()),
            _ => "Try again.".into(),
        };
        let headline = format!("[unchecked] could not tell whether deleting {subject} is safe, so it stays: {cause}.");
        sentences([headline, prospect, self.approval_problem(), way_through])
    }
}

fn sentences<const N: usize>(parts: [String; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).join(" ")
}

pub fn unchecked_warning(subject: &Ref, cause: &str) -> String {
    warning(&format!("[unchecked] {subject} was let through without a check: {cause}"))
}

/// The refusal of a claim's deletion because its volume could not be kept.
pub fn keep_failed(claim: &Ref, cause: &str) -> String {
    format!(
        "[trash] could not put the volume of {claim} in the trash, so the claim stays: {cause}. Try again; or, to \
         destroy the disk with the claim, run this and repeat: {}",
        commands::set_scope(claim, "off")
    )
}

/// Says whether a kept disk would come back by itself.
pub fn return_of(comes_back: &Result<(), WhyStays>) -> String {
    match comes_back {
        Ok(()) => "it comes back by itself if its application creates this claim again".into(),
        Err(why) => format!("it does not come back by itself, as {why}"),
    }
}

/// Makes text fit to be one warning.
pub fn warning(text: &str) -> String {
    clip(&printable(text), WARNING_BYTES).into_owned()
}

/// The warnings of one review: a line for all that there is to say, and then the command, so that it can be pasted.
pub fn in_one_line(parts: Vec<String>) -> Vec<String> {
    let is_command = |part: &String| COMMANDS.iter().any(|start| part.starts_with(start));
    let (commands, said): (Vec<String>, Vec<String>) = parts.into_iter().partition(is_command);
    let line = (!said.is_empty()).then(|| said.iter().map(|part| part.trim_end_matches('.')).join("; "));
    line.iter().chain(&commands).map(|line| warning(line)).collect()
}

/// The warning for a kept volume whose deletion is let through.
pub fn kept_volume_deleted(name: &str, is_held: bool) -> String {
    match is_held {
        true => format!("[trash] the backstop holds volume {name} until its time in the trash is over"),
        false => format!(
            "[trash] the disk of volume {name} is left behind, so delete it at your provider; only `holdfast trash \
             purge` destroys a kept disk"
        ),
    }
}
