//! The way back: keeping a deleted claim's volume, expiring it, and restoring it.

pub mod asking;
mod cap;
mod keep;
mod obstacles;
pub mod permissions;
mod removal;
pub mod replace;
pub mod restore;
mod source;
mod writer;

pub use self::source::{Source, Sources};
pub use self::writer::{Cause, Replica, Role, Trash};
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
