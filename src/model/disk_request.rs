//! DiskRequests: where a team's command asks the server for what has no KeptVolume to ask on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Meta;

/// How long a request counts. The server then removes it.
pub const LIFETIME: Duration = Duration::from_mins(1);

#[derive(Debug, Deserialize)]
pub struct DiskRequest {
    pub metadata: Meta,
    pub spec: Spec,
    /// None until the server has answered.
    pub status: Option<Answer>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Spec {
    /// Keep the disk of a claim that the command is about to remove.
    Keep { claim: String, uid: String, purpose: Purpose, reason: String },
    /// Put back the Secrets of these live claims' disks. If `secrets` names any, only those, even if they may have been
    /// rotated.
    RestoreSecrets { claims: Vec<String>, secrets: Vec<String> },
    /// Answer once every kept disk has its KeptVolume, and every claim its note of changed Secrets.
    Show {},
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Purpose {
    Restore,
    Replace,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Answer {
    pub refused: bool,
    /// Why it was refused, or else what is left for the user to do, a line each.
    pub message: String,
}
