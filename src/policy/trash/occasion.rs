//! Why a disk's fate is asked for. That decides how long the disk is kept, and what its record says.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    /// Its claim is deleted in the safe order.
    Deletion,
    /// Its claim is deleted against a rule's objection, by approval, unchecked, or under a live pod.
    ForcedDeletion,
    /// Its claim is deleted by its own operator, against a rule's objection.
    OperatorDeletion,
    /// Its claim is deleted by a deployer while a workload names it, which the same change may yet put right.
    DeployerDeletion,
    /// Its claim is protected, so the disk is kept ahead of any deletion.
    Protection,
    /// Its claim is rescued by a restore, or goes with a pod that a restore evicts.
    Restore,
    /// Its claim has the name that a restore wants.
    Displacement,
    /// `holdfast replace` gives its claim a new disk.
    Replace,
}

impl Occasion {
    pub fn is_deletion(self) -> bool {
        matches!(self, Self::Deletion | Self::ForcedDeletion | Self::OperatorDeletion | Self::DeployerDeletion)
    }

    /// Whether `restore` or `replace` asks. They keep the disk whatever the scope and the mode.
    pub fn is_command(self) -> bool {
        matches!(self, Self::Restore | Self::Displacement | Self::Replace)
    }
}
