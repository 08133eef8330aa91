//! Holdfast is a Kubernetes admission webhook that makes storage leave in the safe order: workload, pod, claim,
//! volume.
//!
//! Its interfaces are the command line, the Helm chart and the audit log. The library exists to share one
//! entry point between the `holdfast` and `kubectl-holdfast` binaries.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod admission;
mod cli;
mod cluster;
mod controllers;
#[doc(hidden)]
pub mod embedded;
mod facts;
#[cfg(fuzzing)]
pub mod fuzzing;
mod model;
mod policy;
mod report;
mod resize;
mod scan;
mod server;
mod trash;

pub use cli::run;
