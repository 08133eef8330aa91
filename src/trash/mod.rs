//! The way back: keeping a deleted claim's volume, expiring it, and restoring it.

pub mod asking;
mod cap;
mod command;
mod keep;
mod obstacles;
pub mod permissions;
mod reconcile;
mod removal;
pub mod replace;
pub mod restore;
pub mod sharing;
mod source;
pub mod store;

pub use self::command::{Command, Role};
pub use self::keep::{KeepOptions, Occasion, keep};
pub use self::reconcile::{Reconciled, reconcile};
pub use self::source::{Source, Sources};
use crate::cluster;

/// Why a restore or replace stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("{0}")]
    Refused(String),
}

/// What a restore or replace has just done, or is waiting for.
pub enum Progress {
    Did(String),
    Waiting(String),
    Finished,
}
