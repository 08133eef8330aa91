//! Which version of a Secret a restore puts back, and when it leaves the live one alone.

use std::fmt;

use jiff::Timestamp;

use crate::model::Ref;
use crate::model::secret::KeptSecret;
use crate::model::tracking::is_kustomized;
use crate::policy::secrets::{Dependent, Relation, Usage, Use, Version, Versions};

/// The disks that have a stake in one Secret during a restore.
#[derive(Clone, Copy, Default)]
pub struct Parties<'a> {
    /// The disks that the restore brings back, or whose Secrets it brings back. Each has the claim that it is going to
    /// have.
    pub restored: &'a [Dependent],
    /// The disks that depend on the live Secret, and that the restore moves into the trash.
    pub displaced: &'a [Dependent],
    /// All other disks that depend on the live Secret.
    pub outside: &'a [Dependent],
}

/// What a restore does about one Secret.
#[derive(Clone, Debug)]
pub struct SecretStep {
    pub kept: KeptSecret,
    pub target: Ref,
    pub action: SecretAction,
    /// The disks that need this version.
    pub needed_by: Vec<Dependent>,
    /// The disks that need the version which it replaces.
    pub displaced: Vec<Dependent>,
    /// The pods that may have read that version.
    pub readers: Vec<Ref>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SecretAction {
    Create,
    /// Replaces the live data, which has this digest.
    Overwrite(u64),
    /// The live Secret has the right data.
    Nothing,
    Leave(WhyLeft),
}

#[derive(Clone, Debug, PartialEq)]
pub enum WhyLeft {
    /// A controller makes it from a resource of this kind.
    MadeFrom(String),
    Rotated,
    Unknown,
    /// The disk of this claim depends on the live one.
    NeededBy(Ref),
    /// The disk comes back under another name, or in another namespace.
    Elsewhere,
    /// Another disk of the same restore needs another version.
    Contested,
    /// The live Secret is immutable. It would have to be deleted first, which the server may not do.
    Immutable,
    /// Nobody asked, and it was never deleted, so its new data is no accident of the deletion.
    NeverDeleted,
    /// Nobody asked, and a Kustomization applies it. That generates no password, and writes its own again.
    Declared,
    /// Nobody asked, and this workload, which is older than the deletion, reads it.
    ReadBy(Ref),
}

impl SecretStep {
    fn new(version: &Version, target: &Ref, action: SecretAction) -> Self {
        let (needed_by, displaced, readers) = Default::default();
        Self { kept: version.kept.clone(), target: target.clone(), action, needed_by, displaced, readers }
    }

    /// The steps for the restored disks' version of a Secret: one, or more if the disks need different versions.
    pub fn for_disks(versions: &Versions, target: &Ref, parties: Parties) -> Vec<Self> {
        let own = |dependent: &Dependent| versions.of_disk(&dependent.disk);
        let mut wanting: Vec<_> = parties.restored.iter().filter_map(|it| Some((it, own(it)?))).collect();
        wanting.sort_by_key(|(_, (_, link))| std::cmp::Reverse(link.at));
        let mut steps: Vec<(u64, Self)> = Vec::new();
        for (dependent, (version, link)) in wanting {
            let action = match versions.standing(dependent) {
                _ if steps.first().is_some_and(|(data, _)| *data != version.data) => {
                    SecretAction::Leave(WhyLeft::Contested)
                }
                standing => choose(versions, version, standing, link.claim == dependent.claim.qualified(), parties),
            };
            if steps.iter().all(|(data, _)| *data != version.data) {
                let step = Self { displaced: parties.displaced.to_vec(), ..Self::new(version, target, action.clone()) };
                steps.push((version.data, step));
            }
            for (_, step) in steps.iter_mut().filter(|(data, _)| *data == version.data) {
                step.needed_by.push(dependent.clone());
                // The Secret is left alone if any one of the disks has a reason to leave it.
                if matches!((&step.action, &action), (SecretAction::Overwrite(_), SecretAction::Leave(_))) {
                    step.action = action.clone();
                }
            }
        }
        steps.into_iter().map(|(_, step)| step).collect()
    }

    /// The step for a Secret that the user has named. It restores the first copy from `since` on. Without `since`, it
    /// restores the copy that a `live` disk needs, or else the newest copy that any disk needs.
    pub fn by_name(versions: &Versions, target: &Ref, live: &[Dependent], since: Option<Timestamp>) -> Option<Self> {
        let needed = live.iter().filter_map(|it| versions.of_disk(&it.disk)).max_by_key(|(_, link)| link.at);
        let rank = |Version { kept: KeptSecret { record, .. }, .. }: &&Version| {
            (!record.displaced, record.links.is_empty() || !record.disks().is_empty(), record.kept_at)
        };
        let version = match since {
            Some(since) => {
                let recent = versions.copies.iter().filter(|copy| copy.kept.record.kept_at >= since);
                recent.min_by_key(|copy| copy.kept.record.kept_at)?
            }
            None => needed.map(|(version, _)| version).or(versions.copies.iter().max_by_key(rank))?,
        };
        let action = match versions.live.as_ref().map(|live| live.version.data) {
            None => SecretAction::Create,
            Some(data) if data == version.data => SecretAction::Nothing,
            Some(data) => SecretAction::Overwrite(data),
        };
        let is_in_place = *target == version.kept.original();
        let needed_by = live.iter().filter(|it| is_in_place && versions.of_disk(&it.disk).is_some()).cloned().collect();
        Some(Self { needed_by, ..Self::new(version, target, action) })
    }

    /// The same step in a restore that nobody asked for, of a disk that was deleted at this time. It overwrites only a
    /// Secret that was generated again, and that nothing else has come to rely on.
    pub fn unasked(self, versions: &Versions, usage: &Usage, deleted_at: Timestamp) -> Self {
        let (SecretAction::Overwrite(_), Some(live)) = (&self.action, &versions.live) else { return self };
        let live = &live.version.kept.record;
        let why = match usage.reader_from_before(&self.target.name, deleted_at) {
            _ if live.uid == self.kept.record.uid => WhyLeft::NeverDeleted,
            _ if is_kustomized(&live.labels) => WhyLeft::Declared,
            Some(reader) => WhyLeft::ReadBy(reader.clone()),
            None => return self,
        };
        Self { action: SecretAction::Leave(why), ..self }
    }

    pub fn writes(&self) -> bool {
        matches!(self.action, SecretAction::Create | SecretAction::Overwrite(_))
    }

    /// Updates the copies before the Secret is written. Every disk then still has its version if the restore is killed,
    /// and the replaced data is recognised if a deployer writes it again.
    pub fn prepare(&self, versions: &mut Versions, expires_at: Timestamp, now: Timestamp) {
        if matches!(self.action, SecretAction::Overwrite(_)) {
            versions.keep(&self.displaced, now);
            if let Some(replaced) = versions.copy_of_live() {
                replaced.kept.record.displaced = true;
                self.needed_by.iter().for_each(|dependent| replaced.link(dependent, true, now));
            }
        }
        let has_other = |it: &&Dependent| {
            versions.of_disk(&it.disk).is_some_and(|(own, _)| own.kept.copy.name != self.kept.copy.name)
        };
        let displaced: Vec<&Dependent> = self.displaced.iter().filter(has_other).collect();
        let Some(restored) = versions.copies.iter_mut().find(|copy| copy.kept.copy.name == self.kept.copy.name) else {
            return;
        };
        restored.kept.record.expires_at = expires_at;
        for dependent in &self.needed_by {
            // A disk that is only being looked at keeps the claim that it belongs to.
            let link = restored.kept.record.links.get(&dependent.disk);
            if link.is_none_or(|link| link.claim == dependent.claim.qualified()) {
                // Its present workloads have not used this version yet.
                restored.link(&Dependent { usage: Use::Ended(now), ..dependent.clone() }, false, now);
            }
        }
        displaced.into_iter().for_each(|dependent| restored.link(dependent, true, now));
    }

    pub fn restart_advice(reader: &Ref) -> String {
        format!("Restart {reader}, which has read the newer Secret: kubectl delete {}", reader.args())
    }

    /// The command that puts this very version back.
    pub fn command(&self) -> String {
        let original = self.kept.original();
        let elsewhere = (self.target.namespace != original.namespace).then_some(&self.target.namespace);
        let elsewhere = elsewhere.map(|namespace| format!(" --to-namespace {namespace}")).unwrap_or_default();
        format!("holdfast restore {} --since {}{elsewhere}", original.args(), self.kept.record.kept_at)
    }
}

/// What to do about the Secret for one disk, which needs `version`.
fn choose(
    versions: &Versions,
    version: &Version,
    standing: Option<Relation>,
    is_in_place: bool,
    parties: Parties,
) -> SecretAction {
    let live = versions.live.as_ref().map(|live| &live.version);
    let source = live.unwrap_or(version).kept.record.source();
    let wants_the_same = |other: &&Dependent| {
        versions.standing(other).is_some_and(Relation::is_wrong)
            && versions.of_disk(&other.disk).is_some_and(|(own, _)| own.data == version.data)
    };
    let objector = parties.outside.iter().find(|other| !wants_the_same(other));
    SecretAction::Leave(match (standing, source, live, objector) {
        (Some(Relation::Same), ..) => return SecretAction::Nothing,
        (_, Some(kind), ..) => WhyLeft::MadeFrom(kind.into()),
        (_, _, None, _) => return SecretAction::Create,
        _ if !is_in_place => WhyLeft::Elsewhere,
        (Some(Relation::Rotated), ..) => WhyLeft::Rotated,
        (Some(standing), _, _, Some(other)) if standing.is_wrong() => WhyLeft::NeededBy(other.claim.clone()),
        (Some(standing), _, Some(live), None) if standing.is_wrong() => return SecretAction::Overwrite(live.data),
        _ => WhyLeft::Unknown,
    })
}

impl fmt::Display for SecretStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = format!("{} in {}", self.target, self.target.namespace);
        match &self.action {
            SecretAction::Create => write!(f, "create {what} from its copy"),
            SecretAction::Overwrite(_) => write!(f, "give {what} its old data back, and keep a copy of the newer"),
            SecretAction::Nothing => write!(f, "leave {what} alone, as it has the same data as its copy"),
            SecretAction::Leave(why) => {
                write!(f, "leave {what} alone, as {why}; to put the old data back all the same: {}", self.command())
            }
        }
    }
}

impl fmt::Display for WhyLeft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MadeFrom(kind) => write!(f, "a controller makes it from its {kind}"),
            Self::Rotated => write!(f, "it was rotated while the disk was in use"),
            Self::Unknown => write!(f, "it has changed, and may have been rotated"),
            Self::NeededBy(claim) => write!(f, "the disk of {claim} depends on the data that it has now"),
            Self::Elsewhere => write!(f, "it has other data, and may be another application's"),
            Self::Contested => write!(f, "a disk that was deleted later needs other data in it"),
            Self::NeverDeleted => write!(f, "it was changed without being deleted, and may have been rotated"),
            Self::Declared => write!(f, "a Kustomization declares the data that it has now"),
            Self::ReadBy(reader) => write!(f, "{reader} reads it too, and may depend on the data that it has now"),
            Self::Immutable => write!(f, "only an administrator's command can delete it and make it again"),
        }
    }
}
