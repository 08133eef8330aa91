//! `waiting-on-storage`: a pod, a claim or a volume that has waited for longer than is normal, whatever the cause.
//!
//! The other hazards each know one cause. This one knows none, and passes on what Kubernetes says.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::remarks::Remarks;
use super::{Hazard, HazardKind, Severity};
use crate::model::affinity::Affinity;
use crate::model::text::few;
use crate::model::units::{after, show_age, until};
use crate::model::{Claim, Kind, Meta, Pod, Ref, Volume};

/// Provisioning, attaching, mounting, resizing and stopping all take less than this when they work.
const PATIENCE: Duration = Duration::from_mins(5);
/// The conditions of a claim that is being changed, the most telling first.
const CHANGES: [&str; 6] = [
    "ControllerResizeError",
    "NodeResizeError",
    "ModifyVolumeError",
    "FileSystemResizePending",
    "Resizing",
    "ModifyingVolume",
];

/// An object that may have waited for too long. Its Events settle that.
#[derive(Debug)]
pub struct Wait {
    pub object: Ref,
    pub uid: String,
    stage: Stage,
    since: Timestamp,
    /// The message of the condition that it waits in.
    condition: String,
    /// A pod's claims, and the workload that controls it.
    depends_on: Box<[Ref]>,
    /// Where a pod's volumes are.
    pub places: Vec<Affinity>,
}

#[derive(Debug, PartialEq)]
enum Stage {
    /// A pod has no node.
    Scheduling,
    /// A pod has this node, and has not started.
    Mounting(String),
    /// A pod on this node is past its grace period.
    Stopping(String),
    /// A claim has no volume. `is_asked_for` if it names one, or a provisioner has been asked for one.
    Binding { is_asked_for: bool },
    /// A claim's size or attributes are being changed. `is_on_node` if only a kubelet can finish that.
    Changing { is_on_node: bool },
    /// A claim asks for more than it has, and no driver has begun on that.
    Expanding,
    /// A claim is terminating.
    Leaving,
    /// A volume has not become Available.
    Arriving,
}

pub fn is_late(since: Timestamp, now: Timestamp) -> bool {
    after(since, PATIENCE) < now
}

fn names(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.to_lowercase().contains(word))
}

/// The scheduler looks at a node's volumes last, so its message names them only where nothing else is in the way.
fn blames_storage(message: &str) -> bool {
    names(message, &["volume", "storage"])
}

impl Wait {
    fn late(kind: Kind, meta: &Meta, stage: Stage, since: Option<Timestamp>, now: Timestamp) -> Option<Self> {
        let since = since.or(meta.creation_timestamp).filter(|since| is_late(*since, now))?;
        let (condition, depends_on, places) = Default::default();
        Some(Self { object: meta.to_ref(kind), uid: meta.uid.clone(), stage, since, condition, depends_on, places })
    }

    pub fn of_pod(pod: &Pod, now: Timestamp) -> Option<Self> {
        let (meta, scheduled) = (&pod.metadata, pod.condition("PodScheduled"));
        // The kubelet makes a pod's sandbox once its volumes are mounted.
        let is_mounted = pod.condition("PodReadyToStartContainers").is_some_and(|sandbox| sandbox.is_true());
        let since = scheduled.and_then(|condition| condition.last_transition_time);
        let condition = scheduled.map(|condition| condition.message.clone()).unwrap_or_default();
        let (stage, since) = match pod.node() {
            _ if pod.claims().next().is_none() => return None,
            Some(node) if meta.is_terminating() => (Stage::Stopping(node.into()), meta.deletion_timestamp),
            _ if !pod.is_pending() || is_mounted => return None,
            Some(node) => (Stage::Mounting(node.into()), since),
            None if !(condition.is_empty() || blames_storage(&condition)) => return None,
            None => (Stage::Scheduling, since),
        };
        let claims = pod.claims().map(|claim| Kind::Claim.named(&meta.namespace, &claim));
        let controller =
            meta.controller().and_then(|owner| Some(owner.built_in()?.named(&meta.namespace, &owner.name)));
        Some(Self {
            condition,
            depends_on: claims.chain(controller).collect(),
            ..Self::late(Kind::Pod, meta, stage, since, now)?
        })
    }

    pub fn of_claim(claim: &Claim, now: Timestamp) -> Option<Self> {
        let (meta, status) = (&claim.metadata, &claim.status);
        let named = |name: &&str| status.conditions.iter().find(|found| found.r#type == *name && found.is_true());
        let change = CHANGES.iter().find_map(named);
        let (stage, since) = match change {
            _ if meta.is_terminating() => (Stage::Leaving, meta.deletion_timestamp),
            _ if !claim.is_bound() => {
                (Stage::Binding { is_asked_for: claim.volume().is_some() || claim.is_being_provisioned() }, None)
            }
            Some(change) => (
                Stage::Changing { is_on_node: change.r#type == "FileSystemResizePending" },
                change.last_transition_time,
            ),
            None if (1..claim.spec.resources.requests.bytes()).contains(&status.capacity.bytes()) => {
                (Stage::Expanding, None)
            }
            None => return None,
        };
        let condition = change.map(|change| change.message.clone()).unwrap_or_default();
        Some(Self { condition, ..Self::late(Kind::Claim, meta, stage, since, now)? })
    }

    /// A volume that does not go is a `stuck-volume`.
    pub fn of_volume(volume: &Volume, now: Timestamp) -> Option<Self> {
        let since = volume.status.last_phase_transition_time;
        let is_new = volume.status.phase == "Pending";
        let wait = is_new.then(|| Self::late(Kind::Volume, &volume.metadata, Stage::Arriving, since, now))??;
        Some(Self { condition: volume.status.message.clone(), ..wait })
    }

    /// Since when it has waited on storage, going by its Events too. None if it waits for something else.
    fn on_storage_since(&self, remarks: &Remarks) -> Option<Timestamp> {
        let (reason, said) = remarks.last().unwrap_or_default();
        match self.stage {
            // A pod whose condition blames something else is no wait to begin with.
            Stage::Scheduling => (!self.condition.is_empty() || blames_storage(said)).then_some(self.since),
            // Any other Event, such as one for an image, comes after the volumes are mounted.
            Stage::Mounting(_) => {
                (reason.is_empty() || names(reason, &["schedul", "volume", "mount", "resize"])).then_some(self.since)
            }
            Stage::Binding { .. } if reason.starts_with("WaitFor") => None,
            Stage::Binding { is_asked_for: false } if reason.is_empty() => None,
            // It may have waited for its first consumer until a moment ago.
            Stage::Binding { .. } => Some(remarks.provisioning_began_at().unwrap_or(self.since)),
            Stage::Expanding => Some(remarks.expansion_began_at().unwrap_or(self.since)),
            _ => Some(self.since),
        }
    }

    fn describe(&self, age: &str) -> (Severity, String) {
        let places = match self.places.is_empty() {
            true => String::new(),
            false => format!("; its storage needs a node with {}", few(&self.places)),
        };
        match &self.stage {
            Stage::Scheduling => {
                (Severity::Outage, format!("it has waited {age} for a node that suits its volumes{places}"))
            }
            Stage::Mounting(node) => (Severity::Outage, format!("it has waited {age} for its volumes on node {node}")),
            Stage::Stopping(node) => (
                Severity::Outage,
                format!("it is still terminating on node {node}, {age} after its grace period, and holds its volumes"),
            ),
            Stage::Binding { .. } => (Severity::Outage, format!("it has waited {age} for a volume")),
            Stage::Changing { is_on_node: true } => (
                Severity::Stuck,
                format!("it has waited {age} for its file system to grow, which happens only while a pod mounts it"),
            ),
            Stage::Changing { .. } | Stage::Expanding => {
                (Severity::Stuck, format!("it has waited {age} for its volume to be resized or modified"))
            }
            Stage::Leaving => (Severity::Stuck, format!("it has been terminating for {age}")),
            Stage::Arriving => (Severity::Stuck, format!("it has been Pending for {age}")),
        }
    }

    /// None if its Events show that it has not waited on storage for too long.
    fn hazard(&self, remarks: &Remarks, now: Timestamp) -> Option<Hazard> {
        let since = self.on_storage_since(remarks).filter(|since| is_late(*since, now))?;
        let (severity, outcome) = self.describe(&show_age(until(now, since)));
        let Ref { kind, namespace, name } = self.object.clone();
        let meta = Meta { name, namespace, uid: self.uid.clone(), ..Meta::default() };
        let fix = format!("kubectl describe {}", self.object.args());
        let found = Hazard::new(HazardKind::WaitingOnStorage, kind, &meta, outcome, fix);
        // The scheduler keeps a pod's condition up to date.
        let is_current = self.stage == Stage::Scheduling && !self.condition.is_empty();
        let said = if is_current { &self.condition } else { remarks.most_telling(since, &self.condition) };
        Some(Hazard { severity, ..found.waiting(since, said) })
    }
}

/// Adds a hazard for each wait that nothing else explains. A hazard that does explain one is told how long it has
/// lasted. Each wait is reported where it begins: a Pending pod is left out if its claim is reported, and a terminating
/// claim if its terminating pod is.
pub fn add_to<'a>(hazards: &mut Vec<Hazard>, waits: impl IntoIterator<Item = (&'a Wait, &'a Remarks)>, now: Timestamp) {
    let found =
        waits.into_iter().filter_map(|(wait, remarks)| Some((&wait.object, (wait, wait.hazard(remarks, now)?))));
    let mut found: BTreeMap<&Ref, (&Wait, Hazard)> = found.collect();
    let mut causes: HashSet<Ref> = HashSet::new();
    for hazard in hazards.iter_mut().filter(|hazard| hazard.hazard.can_explain_a_wait()) {
        if let Some((_, general)) = found.remove(&hazard.object) {
            (hazard.waiting_since, hazard.last_said) =
                (general.waiting_since, hazard.last_said.take().or(general.last_said));
        }
        causes.extend([hazard.object.clone()].into_iter().chain(hazard.claim.clone()));
    }
    let of_stage = |is_wanted: fn(&Stage) -> bool| {
        found.values().map(|(wait, _)| *wait).filter(move |wait| is_wanted(&wait.stage))
    };
    let of_stopping_pods: HashSet<&Ref> =
        of_stage(|stage| matches!(stage, Stage::Stopping(_))).flat_map(|pod| &pod.depends_on).collect();
    let unbound: HashSet<&Ref> =
        of_stage(|stage| matches!(stage, Stage::Binding { .. })).map(|claim| &claim.object).collect();
    let is_explained = |wait: &Wait| match wait.stage {
        Stage::Scheduling | Stage::Mounting(_) => {
            wait.depends_on.iter().any(|other| causes.contains(other) || unbound.contains(other))
        }
        Stage::Stopping(_) => false,
        Stage::Leaving => causes.contains(&wait.object) || of_stopping_pods.contains(&wait.object),
        _ => causes.contains(&wait.object),
    };
    hazards.extend(found.values().filter(|(wait, _)| !is_explained(wait)).map(|(_, hazard)| hazard.clone()));
}
