//! The way back: options a deleted claim's volume, expiring it, and restoring it.

mod fit;
mod keep;
mod reconcile;
mod removal;
pub mod replace;
pub mod restore;
mod source;
mod store;

pub use self::keep::{KeepOptions, Kept, keep};
pub use self::reconcile::{Reconciled, reconcile};
pub use self::source::{Source, candidates};
pub use self::store::put_policy_back;

/// Why a restore or replace stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] crate::cluster::Error),
    #[error("{0}")]
    Refused(String),
}

/// What a restore or replace has just done, or is waiting for.
pub enum Progress {
    Did(String),
    Waiting(String),
    Finished,
}
