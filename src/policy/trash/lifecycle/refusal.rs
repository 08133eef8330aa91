//! Why a kept volume does not take an event.

use crate::model::entry::Phase;

/// Its text finishes a sentence that begins with the volume's name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("is {0}")]
    InPhase(Phase),
    #[error("has not been deleted")]
    NotDeleted,
    #[error("has expired, so only a cluster's administrator can still restore it")]
    Expired,
    #[error("is on storage that may destroy a disk when its volume is deleted")]
    GoesWithItsObject,
    #[error("was kept after this request was made; ask again")]
    KeptSinceRequest,
    #[error("is still bound, and shares its disk with {0}")]
    BoundAndShared(String),
    #[error("was extended by an administrator, {NOT_FOR_A_TEAM}")]
    TeamPurgeOfExtended,
    #[error("shares its disk with another volume, {NOT_FOR_A_TEAM}")]
    TeamPurgeOfShared,
    #[error("is {0}, {NOT_FOR_A_TEAM}")]
    TeamPurgeInPhase(Phase),
}

const NOT_FOR_A_TEAM: &str = "so only a cluster's administrator can purge it";
