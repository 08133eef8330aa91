//! What users read. A refusal is an instruction: the rule, what is in the way, the data's fate, the way through.

use jiff::Timestamp;

use super::approval::InvalidApproval;
use super::verdict::{Disk, Excuse, Finding};
use super::{Objection, Verdict, Waiver};
use crate::model::text::{FEW, clip, counted, few, listed, printable, shell};
use crate::model::units::{show_bytes, show_time};
use crate::model::{Decision, Kind, Ref, keys};

/// The API server may cut a longer warning.
const WARNING_BYTES: usize = 256;
/// How many volumes a `cascade` warning names, a line each.
const NAMED_DISKS: usize = 5;

impl Verdict {
    pub fn refusal(&self) -> Option<String> {
        let finding = self.findings.iter().find(|finding| finding.decision() == Decision::Deny)?;
        Some(format!("{}. {}", self.headline(finding), self.instruction(&finding.objection)))
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for finding in self.findings.iter().filter(|finding| finding.decision() == Decision::Warn) {
            lines.push(self.headline(finding));
            if finding.excuse == Some(Excuse::AlreadyRetain) {
                lines.push(format!("to keep it for good: {}", drop_record_command(&self.subject)));
            }
            if let Objection::Cascade { disks, namespace, kept } = &finding.objection {
                lines.extend(disks.iter().take(NAMED_DISKS).map(|d| format!("{} of claim {}", size_of(d), d.claim)));
                lines.extend((disks.len() > NAMED_DISKS).then(|| format!("and {} more", disks.len() - NAMED_DISKS)));
                lines.push(cascade_hint(namespace, *kept));
            }
        }
        lines.iter().map(|line| warning(line)).collect()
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
        });
        self.findings.iter().map(|finding| self.headline(finding)).chain(waiver).collect::<Vec<_>>().join("; ")
    }

    fn headline(&self, finding: &Finding) -> String {
        let subject = &self.subject;
        let fact = match &finding.objection {
            Objection::ClaimNeeded { workloads } => {
                let needs = workloads.iter().map(|(workload, ordinal)| match ordinal {
                    Some(ordinal) => format!("{workload} (replica {ordinal})"),
                    None => workload.to_string(),
                });
                format!("{subject} is needed by {}", few(needs))
            }
            Objection::ClaimInUse { pods, .. } => format!("{subject} is in use by {}", listed("pod", pods)),
            Objection::ClaimTerminating { claims } => {
                format!("{subject} refers to terminating {}", listed("claim", claims))
            }
            Objection::VolumeBound { claim } => format!("{subject} is bound to claim {}", qualified(claim)),
            Objection::VolumeKept { claim } => format!("{subject} is in the trash for claim {}", qualified(claim)),
            Objection::StillMounted { pods } => format!("{subject} may still be mounted by {}", few(pods)),
            Objection::ForceDelete { node, claims } => format!(
                "{subject} may go on writing to {} on node {node}, which is Ready, while its successor starts",
                listed("claim", claims)
            ),
            Objection::Cascade { disks, kept, .. } => format!(
                "this {} {} ({}) of {subject}",
                if *kept { "moves to the trash" } else { "destroys" },
                counted(disks.len(), "volume"),
                show_bytes(disks.iter().fold(0, |sum, disk| disk.bytes.saturating_add(sum))),
            ),
            Objection::Protected { labelled, .. } if labelled == std::slice::from_ref(subject) => {
                format!("{subject} is labelled {}=true", keys::PROTECT)
            }
            Objection::Protected { labelled, claims } => {
                format!("this deletes {}, which the label on {} protects", listed("claim", claims), few(labelled))
            }
        };
        let excuse = match &finding.excuse {
            Some(Excuse::DeadNode(node)) => format!(", but its node {node} is gone"),
            Some(Excuse::OnlyOldPods) => ", but the workload's current template no longer names it".into(),
            Some(Excuse::NoData) => ", but has no volume yet".into(),
            Some(Excuse::AlreadyRetain) => ", and setting Retain does not stop it from expiring".into(),
            None => String::new(),
        };
        format!("[{}] {fact}{excuse}", finding.objection.rule())
    }

    fn instruction(&self, objection: &Objection) -> String {
        let subject = &self.subject;
        let again = |blockers: &[Ref]| {
            format!(
                "{} Delete the workload first ({}); deleting the claim again works once it is gone. {}",
                self.claim_fate(),
                command("delete", blockers),
                self.approval_hint("give up this disk"),
            )
        };
        match objection {
            Objection::ClaimNeeded { workloads } => {
                again(&workloads.iter().map(|(workload, _)| workload.clone()).collect::<Vec<_>>())
            }
            Objection::ClaimInUse { blockers, .. } => again(blockers),
            Objection::ClaimTerminating { claims } => {
                let claim = Kind::Claim.named(&subject.namespace, claims.first().map_or("", String::as_str));
                format!(
                    "The pod would never start. Create it again once the claim is gone, or rescue the claim's \
                     data: holdfast restore {}",
                    claim.args()
                )
            }
            Objection::VolumeBound { claim } => format!(
                "Deleting it cannot be undone, and {} once the claim goes. Delete the claim's workload first, then \
                 the claim (kubectl delete {}); deleting the volume again works after that. {}",
                if self.disk.as_ref().is_some_and(|disk| disk.is_destroyed) {
                    "its disk would be destroyed"
                } else {
                    "Kubernetes would lose track of its disk"
                },
                claim.args(),
                self.approval_hint("delete it now"),
            ),
            Objection::VolumeKept { .. } => format!(
                "Its data could no longer be restored. To get it back: holdfast restore {0}. To destroy it now: \
                 holdfast trash purge {0}",
                subject.args()
            ),
            Objection::StillMounted { pods } => format!(
                "Without its finalizer the disk can be destroyed while it is being written to. Let the pods stop \
                 first ({}); the finalizer then goes by itself. {}",
                command("delete", pods),
                self.approval_hint("remove it now"),
            ),
            Objection::ForceDelete { .. } => {
                format!(
                    "Two writers can corrupt the data. Let it stop in its own time: kubectl delete {}",
                    subject.args()
                )
            }
            Objection::Cascade { disks, .. } => format!(
                "It takes {}. {}",
                few(disks.iter().map(|disk| format!("{} of claim {}", size_of(disk), disk.claim))),
                match subject.kind {
                    Kind::Namespace => format!(
                        "Delete its workloads and claims first; for the commands, run: holdfast explain {}",
                        subject.args()
                    ),
                    _ => format!("Have it keep its claims, and delete those by name: {}", retain_command(subject)),
                },
            ),
            Objection::Protected { labelled, .. } => format!(
                "No approval, exemption or namespace mode lifts that. To give up the data, remove the label first: \
                 {} {}-",
                command("label", labelled),
                keys::PROTECT
            ),
        }
    }

    fn claim_fate(&self) -> String {
        match &self.disk {
            Some(disk) if disk.is_destroyed => {
                format!("Deleting it would destroy {} as soon as no pod holds it, as at a restart.", size_of(disk))
            }
            Some(disk) => format!("Deleting it would cut the workload off from {} at its next restart.", size_of(disk)),
            None => "Deleting it would leave the workload without its disk.".into(),
        }
    }

    fn approval_hint(&self, purpose: &str) -> String {
        let invalid = match self.invalid_approval {
            None => "",
            Some(InvalidApproval::WrongUid) => "Its approval is not for this object's UID. ",
            Some(InvalidApproval::Unstamped) => "Its approval has no stamp. ",
            Some(InvalidApproval::Future) => "Its approval is dated in the future. ",
            Some(InvalidApproval::Lapsed) => "Its approval has lapsed. ",
        };
        let command = approve_command(&self.subject, &self.uid, self.invalid_approval);
        format!("{invalid}To {purpose} on purpose, approve and repeat: {command}")
    }
}

/// The webhook stamps an approval only when a write changes it. Removing `approved-at` does that for a lapsed
/// one; one that has no stamp to remove must be withdrawn first.
fn approve_command(object: &Ref, uid: &str, invalid: Option<InvalidApproval>) -> String {
    let (annotate, approval) =
        (format!("kubectl annotate {}", object.args()), shell(&format!("{}={uid}", keys::APPROVE)));
    let withdraw = if invalid == Some(InvalidApproval::Unstamped) {
        format!("{annotate} {}- && ", keys::APPROVE)
    } else {
        String::new()
    };
    format!("{withdraw}{annotate} --overwrite {approval} {}-", keys::APPROVED_AT)
}

/// Takes a volume out of the trash, and leaves it `Retain`.
pub fn drop_record_command(volume: &Ref) -> String {
    format!("kubectl annotate {} {}-", volume.args(), keys::TRASH_RECORD)
}

fn retain_command(set: &Ref) -> String {
    let policy = r#"{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Retain","whenScaled":"Retain"}}}"#;
    format!("kubectl patch {} -p '{policy}'", set.args())
}

/// One command for the first few objects, which are in one namespace or in none.
pub fn command(verb: &str, objects: &[Ref]) -> String {
    let shown = &objects[..objects.len().min(FEW)];
    let names: Vec<String> = shown.iter().map(|object| shell(&object.short())).collect();
    let namespace = shown.iter().map(|object| &object.namespace).find(|namespace| !namespace.is_empty());
    let namespace = namespace.map(|namespace| format!(" -n {}", shell(namespace))).unwrap_or_default();
    format!("kubectl {verb} {}{namespace}", names.join(" "))
}

/// The refusal of a request whose rules could not be checked.
pub fn unchecked_refusal(subject: &Ref, uid: &str, invalid: Option<InvalidApproval>, cause: &str) -> String {
    let way_through = match subject.kind {
        Kind::Claim | Kind::Volume => {
            format!("Try again, or approve and repeat: {}", approve_command(subject, uid, invalid))
        }
        _ => "Try again.".into(),
    };
    format!("[unchecked] could not tell whether deleting {subject} loses data, so it stays: {cause}. {way_through}")
}

pub fn unchecked_warning(subject: &Ref, cause: &str) -> String {
    warning(&format!("[unchecked] {subject} was let through without a check: {cause}"))
}

pub fn keep_failed(subject: &Ref, cause: &str) -> String {
    format!("[trash] could not put the volume of {subject} in the trash: {cause}")
}

/// The clock starts when the last pod lets go, so `until` is the earliest time.
pub fn kept(claim: &Ref, volume: &str, until: Option<Timestamp>) -> [String; 2] {
    let term = match until {
        Some(until) => format!("is kept in the trash until at least {}", show_time(until)),
        None => "is kept, as its reclaim policy is Retain".into(),
    };
    [
        warning(&format!("[trash] volume {volume} {term}")),
        warning(&format!("to undo: holdfast restore {}", claim.args())),
    ]
}

pub fn warning(text: &str) -> String {
    clip(&printable(text), WARNING_BYTES).into_owned()
}

fn cascade_hint(namespace: &str, kept: bool) -> String {
    match kept {
        true => format!("to undo: holdfast restore --all -n {}", shell(namespace)),
        false => format!("the namespace label {}=all keeps volumes in the trash instead", keys::TRASH_SCOPE),
    }
}

fn size_of(disk: &Disk) -> String {
    format!("volume {} ({})", disk.volume, show_bytes(disk.bytes))
}

fn qualified(object: &Ref) -> String {
    format!("{}/{}", object.namespace, object.name)
}
