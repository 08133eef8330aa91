//! Throw-away Kubernetes clusters for Holdfast's tests, demo and benchmark.
//!
//! Everything listens on addresses of this machine only, and uses a kubeconfig of its own. Calls block, so
//! that a scenario reads as what a user does.

pub mod api;
pub mod chart;
mod cluster;
pub mod control_plane;
pub mod manifests;
mod namespace;
pub mod node;
pub mod pki;
pub mod process;
pub mod provisioner;
pub mod proxy;
pub mod resizer;
pub mod server;
mod shared;
pub mod stand_in;
pub mod stranding;
mod wait;
pub mod wire;

pub use cluster::{Cluster, Setup};
pub use namespace::Namespace;
pub use serde_json::{Value, json};
pub use shared::Shared;
pub use wait::{DEADLINE, eventually, in_parallel, stays, wait_for};

/// Carries every connection, whichever thread asks.
fn runtime() -> &'static tokio::runtime::Runtime {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
        std::sync::LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    &RUNTIME
}

/// A JSON string's text; empty for anything else.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// A JSON array's items; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
