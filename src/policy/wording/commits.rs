//! The way through for a deployer. It undoes whatever is done with kubectl, so each step is a change to its repository.

use crate::model::keys;
use crate::model::text::few;
use crate::policy::{Objection, Verdict};

impl Verdict {
    /// None where the usual instruction holds for a deployer too.
    pub(super) fn way_by_commit(&self, objection: &Objection) -> Option<String> {
        Some(match objection {
            Objection::ClaimNeeded { workloads }
                if let Some(label) =
                    self.tracking_label.filter(|_| workloads.iter().any(|it| it.ordinal.is_some())) =>
            {
                format!(
                    "If the claim was never in the repository, Argo CD prunes it for its label {label}, which it has from \
                     the StatefulSet's claim template. Have Argo CD track by annotation, or take the label off the \
                     template and then off the claim: kubectl label {} {label}-",
                    self.subject.args()
                )
            }
            Objection::ClaimNeeded { workloads: blockers } | Objection::ClaimInUse { blockers, .. } => {
                let workloads = few(blockers.iter().map(|blocker| &blocker.object));
                let first = match blockers.iter().find_map(|blocker| blocker.ordinal) {
                    Some(ordinal) => {
                        format!("remove {workloads}, or lower its replicas until replica {ordinal} is gone")
                    }
                    None => format!("remove {workloads}, or have it stop using the claim"),
                };
                format!(
                    "Keep the claim in the repository for now. In one commit, {first}; remove the claim in the next."
                )
            }
            Objection::VolumeBound { claim } => format!(
                "Keep the volume in the repository for now. In one commit, remove {claim} and its workload; remove the \
                 volume in the next."
            ),
            Objection::Protected { labelled, .. } => format!(
                "To give up the data, put it back in the repository, commit the removal of the label {} from {}, and \
                 remove it in the next commit.",
                keys::PROTECT,
                few(labelled)
            ),
            Objection::Cascade { .. } => {
                "In one commit, remove the claims and their workloads; make this change in the next.".into()
            }
            _ => return None,
        })
    }
}
