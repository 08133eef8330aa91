//! The way back: keeping a deleted claim's volume, expiring it, and restoring it.

mod cap;
mod keep;
mod obstacles;
mod permissions;
mod reconcile;
mod removal;
pub mod replace;
pub mod restore;
pub mod sharing;
mod source;
pub mod store;

pub use self::keep::{KeepOptions, Occasion, keep};
pub use self::reconcile::{Reconciled, reconcile};
pub use self::source::{Source, Sources};
use crate::facts::Reader;
use crate::model::Config;

/// What a restore or replace works with.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub reader: &'a Reader,
    pub config: &'a Config,
    /// Who runs it.
    pub user: &'a str,
}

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
