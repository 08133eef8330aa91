//! Damage that is already in a cluster: what will happen, and the command that fixes it.

pub mod binding;
pub mod claims;
pub mod crossed;
pub mod held_up;
pub mod labels;
pub mod outage;
pub mod placement;
pub mod pods;
pub mod predecessor;
pub mod records;
pub mod remarks;
pub mod replacement;
pub mod sets;
pub mod sizes;
pub mod stuck;
pub mod velero;
pub mod volumes;
pub mod waits;

use jiff::Timestamp;
use serde::Serialize;

use self::remarks::QUOTED_BYTES;
use crate::model::rule::spelled;
use crate::model::text::clip;
use crate::model::units::show_time;
use crate::model::{Claim, Kind, Meta, Pod, Ref, Volume};

spelled! {
    /// Worst first, within a severity.
    HazardKind {
        HoldfastDown = "holdfast-down",
        DoomedClaim = "doomed-claim",
        DoomedVolume = "doomed-volume",
        EmptyReplacement = "empty-replacement",
        CrossedVolumes = "crossed-volumes",
        ChangedSecret = "changed-secret",
        EmptyStart = "empty-start",
        HalfUninstalled = "half-uninstalled",
        RefusedPods = "refused-pods",
        StrandedSet = "stranded-set",
        DeadSelectedNode = "dead-selected-node",
        DeadNodeVolume = "dead-node-volume",
        UnlabelledNode = "unlabelled-node",
        MissingClaim = "missing-claim",
        AttachedElsewhere = "attached-elsewhere",
        UnreachableVolume = "unreachable-volume",
        KeptFromVolume = "kept-from-volume",
        UnprovisionedClaim = "unprovisioned-claim",
        SplitVolumes = "split-volumes",
        LostClaim = "lost-claim",
        UnavailableVolume = "unavailable-volume",
        PoolInTrash = "pool-in-trash",
        BlockedBackupRestore = "blocked-backup-restore",
        WaitingOnStorage = "waiting-on-storage",
        RefusedDeletion = "refused-deletion",
        HeldByPod = "held-by-pod",
        HeldByFinalizer = "held-by-finalizer",
        StuckVolume = "stuck-volume",
        StaleAttachment = "stale-attachment",
        HeldVolume = "held-volume",
        AbandonedRestore = "abandoned-restore",
        UnfinishedResize = "unfinished-resize",
        UndersizedClaim = "undersized-claim",
        SharedDisk = "shared-disk",
        DamagedRecord = "damaged-record",
        LeftRetained = "left-retained",
        IneffectiveLabel = "ineffective-label",
    }
}

spelled! {
    /// Worst first.
    Severity { DataLoss = "data-loss", Outage = "outage", Stuck = "stuck" }
}

impl HazardKind {
    fn on_pod(self, pod: &Pod, outcome: String, fix: String) -> Hazard {
        Hazard::new(self, Kind::Pod, &pod.metadata, outcome, fix)
    }

    fn on_claim(self, claim: &Claim, outcome: String, fix: String) -> Hazard {
        Hazard::new(self, Kind::Claim, &claim.metadata, outcome, fix)
    }

    fn on_volume(self, volume: &Volume, outcome: String, fix: String) -> Hazard {
        let namespace = volume.claim_namespace().unwrap_or_default().into();
        let claim =
            volume.spec.claim_ref.as_ref().filter(|_| !volume.is_released()).map(|claim_ref| claim_ref.to_ref());
        Hazard { namespace, claim, ..Hazard::new(self, Kind::Volume, &volume.metadata, outcome, fix) }
    }

    /// Whether it can be the reason that a pod does not start, or that a claim does not bind or go.
    fn can_explain_a_wait(self) -> bool {
        !matches!(
            self,
            Self::DoomedVolume
                | Self::EmptyReplacement
                | Self::CrossedVolumes
                | Self::ChangedSecret
                | Self::EmptyStart
                | Self::HalfUninstalled
                | Self::RefusedDeletion
                | Self::UndersizedClaim
                | Self::SharedDisk
                | Self::DamagedRecord
                | Self::LeftRetained
                | Self::IneffectiveLabel
        )
    }

    fn usual_severity(self) -> Severity {
        match self {
            Self::DoomedClaim | Self::DoomedVolume | Self::EmptyReplacement | Self::CrossedVolumes => {
                Severity::DataLoss
            }
            Self::HoldfastDown
            | Self::ChangedSecret
            | Self::EmptyStart
            | Self::HalfUninstalled
            | Self::RefusedPods
            | Self::StrandedSet
            | Self::DeadSelectedNode
            | Self::DeadNodeVolume
            | Self::UnlabelledNode
            | Self::MissingClaim
            | Self::AttachedElsewhere
            | Self::KeptFromVolume
            | Self::UnprovisionedClaim
            | Self::UnreachableVolume
            | Self::SplitVolumes
            | Self::LostClaim
            | Self::UnavailableVolume
            | Self::BlockedBackupRestore
            | Self::PoolInTrash => Severity::Outage,
            _ => Severity::Stuck,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hazard {
    pub hazard: HazardKind,
    pub severity: Severity,
    pub object: Ref,
    pub uid: String,
    /// What is wrong, and what will come of it.
    pub outcome: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_since: Option<Timestamp>,
    /// What Kubernetes or a driver last said of the object. Anyone may have written it, so no command holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_said: Option<String>,
    pub fix: String,
    /// For a deletion that is still open: the command that calls it off, where `fix` finishes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_off: Option<String>,
    /// The command for the other answer, where `fix` brings a disk back: to give that up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub give_up: Option<String>,
    /// The same, where the other answer is to move the disks out of a backup's way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_aside: Option<String>,
    /// The namespace whose mode applies: for a volume, its claim's.
    #[serde(skip)]
    pub namespace: String,
    /// For a volume, the claim that it is bound to.
    #[serde(skip)]
    pub claim: Option<Ref>,
}

impl Hazard {
    pub fn new(hazard: HazardKind, kind: Kind, meta: &Meta, outcome: String, fix: String) -> Self {
        Self {
            hazard,
            severity: hazard.usual_severity(),
            object: meta.to_ref(kind),
            uid: meta.uid.clone(),
            outcome,
            waiting_since: None,
            last_said: None,
            fix,
            call_off: None,
            give_up: None,
            set_aside: None,
            namespace: meta.namespace.clone(),
            claim: None,
        }
    }

    fn waiting(self, since: Timestamp, said: &str) -> Self {
        Self { waiting_since: Some(since), ..self.quoting(said) }
    }

    fn quoting(self, said: &str) -> Self {
        Self { last_said: (!said.is_empty()).then(|| clip(said, QUOTED_BYTES).into()), ..self }
    }

    /// How long it has waited, and what was last said of it, as far as those are known.
    pub fn evidence(&self) -> Option<String> {
        let since = self.waiting_since.map(|since| format!("waiting since {}", show_time(since)));
        let said = self.last_said.as_ref().map(|said| format!("last said: {said:?}"));
        [since, said].into_iter().flatten().reduce(|since, said| format!("{since}; {said}"))
    }

    /// Its commands, each with a few words on what it does. A command that can be undone comes first.
    pub fn advice(&self) -> Vec<String> {
        let (fix, give_up) = (&self.fix, self.give_up.iter().map(|command| format!("or give it up: {command}")));
        let set_aside =
            self.set_aside.iter().map(|command| format!("or to use the backup, set the disks aside: {command}"));
        match &self.call_off {
            Some(call_off) => vec![format!("to call it off: {call_off}"), format!("or to finish it: {fix}")],
            None => [format!("fix: {fix}")].into_iter().chain(give_up).chain(set_aside).collect(),
        }
    }

    /// All of it, in one line.
    pub fn message(&self) -> String {
        [self.outcome.clone()].into_iter().chain(self.evidence()).chain(self.advice()).collect::<Vec<_>>().join("; ")
    }
}
