//! A restore under way, as the trash record stores it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::OwnerRef;
use crate::model::meta::StringMap;

/// A restore under way, to the claim `name`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    pub name: String,
    pub started_at: Timestamp,
    /// The claim's namespace. None for the saved claim's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// That namespace's UID. None while the restore waits for it to be made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_uid: Option<String>,
    /// The owners that the claim gets, as far as they still live.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<OwnerRef>,
    /// The labels and annotations of the claim whose place it takes.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
    #[serde(flatten)]
    pub driver: Driver,
    #[serde(rename = "handedOverAt", default, skip_serializing_if = "RestorePhase::is_begun")]
    pub phase: RestorePhase,
}

/// Who takes a restore's steps.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "StoredDriver", into = "StoredDriver")]
pub enum Driver {
    /// An administrator's command, which needs no server.
    #[default]
    Administrator,
    /// The server, because this user asked on the KeptVolume.
    Team(String),
    /// The server, unasked, because this user created a claim that the disk returns to.
    HandOver(String),
}

/// How far a restore has come, until the volume's own `claimRef` shows that it is reserved or bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(untagged)]
pub enum RestorePhase {
    /// The volume's clock has stopped.
    #[default]
    Begun,
    /// A claim that was being created was given the volume's name at this time, and may yet be stored.
    HandedOver(Timestamp),
}

impl RestorePhase {
    pub fn is_begun(&self) -> bool {
        *self == Self::Begun
    }
}

/// A driver in version 1 of the record.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct StoredDriver {
    #[serde(skip_serializing_if = "Option::is_none")]
    asked_by: Option<String>,
    /// Any word means a hand-over.
    #[serde(skip_serializing_if = "Option::is_none")]
    automatic: Option<String>,
}

impl From<StoredDriver> for Driver {
    fn from(StoredDriver { asked_by, automatic }: StoredDriver) -> Self {
        match (asked_by, automatic) {
            (None, _) => Self::Administrator,
            (Some(user), None) => Self::Team(user),
            (Some(user), Some(_)) => Self::HandOver(user),
        }
    }
}

impl From<Driver> for StoredDriver {
    fn from(driver: Driver) -> Self {
        let (asked_by, automatic) = match driver {
            Driver::Administrator => (None, None),
            Driver::Team(user) => (Some(user), None),
            Driver::HandOver(user) => (Some(user), Some("alone".into())),
        };
        Self { asked_by, automatic }
    }
}
