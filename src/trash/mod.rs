//! The way back: keeping a deleted claim's volume, expiring it, and restoring it.

mod amend;
pub mod asking;
pub mod backstop;
mod by_namespace;
mod cap;
mod keep;
pub mod obstacles;
pub mod permissions;
mod refusal;
pub mod replace;
pub mod restore;
pub mod secrets;
mod source;
mod steps;
mod twin;
pub mod uptime;
mod writer;

pub use self::refusal::Refusal;
pub use self::source::Sources;
pub use self::writer::{Cause, Role, Server, Trash};
use crate::cluster;

/// Why a restore or replace stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    Refused(Box<Refusal>),
}

impl<T: Into<Refusal>> From<T> for Error {
    fn from(why: T) -> Self {
        Self::Refused(why.into().into())
    }
}

/// What a restore or replace has just done, or is waiting for.
pub enum Progress {
    Did(String),
    Waiting(String),
    Finished,
}
