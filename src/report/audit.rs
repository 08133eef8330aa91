//! The audit log: one JSON line per decision, on standard output.
//!
//! Logs outlive releases. A field may be added with a default; anything else needs a new `schema`.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::Actor;
use crate::model::backing::Backing;
use crate::model::rule::spelled;
use crate::model::{Decision, Entry, Kind, Mode, Ref, Volume};
use crate::policy::trash::fate::DiskFate;

pub const SCHEMA: &str = "holdfast.dev/audit/v1";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditRecord<'a> {
    pub schema: Cow<'a, str>,
    pub time: Timestamp,
    /// The review's UID; empty for Holdfast's own actions.
    #[serde(default)]
    pub uid: Cow<'a, str>,
    pub user: Cow<'a, str>,
    /// The address that sent the review. Any but an API server's shows a forged one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<IpAddr>,
    pub operation: Cow<'a, str>,
    pub resource: Cow<'a, str>,
    #[serde(default)]
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub object_uid: Cow<'a, str>,
    pub dry_run: bool,
    /// None in a record that is made up from a trash record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    pub decision: Decision,
    /// Present where the mode made the decision more lenient.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub if_enforced: Option<Decision>,
    #[serde(default)]
    pub rules: Vec<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<Cow<'a, str>>,
    /// Other claims that it concerns, as `namespace/name`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
    /// The volume of a deleted claim, a deleted volume, or the one that a trash step is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume: Option<Box<AuditedVolume>>,
    /// For a deletion by the garbage collector: the owners that went, as `kind/name`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<String>,
    #[serde(default)]
    pub message: Cow<'a, str>,
    #[serde(deserialize_with = "number")]
    pub duration_micros: u64,
    /// Where `holdfast audit` found it in a cluster. The log itself has no such field.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

spelled! {
    Source { Log = "log", TrashRecord = "trash-record", History = "history", Event = "event" }
}

/// Reads a whole number, also one that a log shipper has rewritten as `2100.0` or `"2100"`.
fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    number.map(|number| number as u64).ok_or_else(|| D::Error::custom("expected a number"))
}

/// A volume as the log names it, with enough to find its disk at the provider once the volume has gone.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct AuditedVolume {
    pub name: String,
    #[serde(default)]
    pub size: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
    /// A folder or device on a node, or `server:/path` for NFS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// A [`DiskFate`]. It is text, so that a log with a later release's fates still opens.
    pub fate: String,
    #[serde(skip)]
    pub created_at: Option<Timestamp>,
}

impl AuditedVolume {
    pub fn new(name: &str, size: &str, fate: DiskFate) -> Box<Self> {
        Box::new(Self { name: name.into(), size: size.into(), fate: fate.to_string(), ..Self::default() })
    }

    pub fn of(volume: &Volume, fate: DiskFate) -> Box<Self> {
        let mut audited = Self::new(&volume.metadata.name, &volume.spec.capacity.storage, fate);
        audited.created_at = volume.metadata.creation_timestamp;
        for backing in volume.backings() {
            match backing {
                Backing::Csi { driver, handle } => (audited.driver, audited.handle) = (Some(driver), Some(handle)),
                Backing::Nfs { server, path } => audited.path = Some(format!("{server}:{path}")),
                Backing::Path(path) => audited.path = Some(path),
                Backing::Provider { source, name } if audited.driver.is_none() => {
                    (audited.driver, audited.handle) = (Some(source.into()), Some(name));
                }
                Backing::Share(_) | Backing::Provider { .. } => {}
            }
        }
        audited
    }
}

/// `volume pvc-5f1c (1Gi, ebs.csi.aws.com vol-0a1b): kept`.
impl fmt::Display for AuditedVolume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address: Vec<&str> =
            [&self.driver, &self.handle, &self.path].into_iter().flatten().map(String::as_str).collect();
        let joint = if address.is_empty() { "" } else { ", " };
        write!(f, "volume {} ({}{joint}{}): {}", self.name, self.size, address.join(" "), self.fate)
    }
}

impl<'a> AuditRecord<'a> {
    /// An allowed `operation` on `object`, with nothing more to say.
    pub fn new(operation: &'a str, object: &'a Ref, Actor { user, caller, mode, time }: Actor<'a>) -> Self {
        Self {
            schema: SCHEMA.into(),
            time,
            user: user.into(),
            caller,
            operation: operation.into(),
            resource: object.kind.api().plural.into(),
            namespace: object.namespace.as_str().into(),
            name: object.name.as_str().into(),
            mode: Some(mode),
            ..Self::default()
        }
    }

    /// The deletion that put a disk in the trash, as far as its trash record tells.
    pub fn of_deletion(Entry { volume, record, .. }: &Entry) -> Self {
        let fate = if record.policy.destroys() { DiskFate::Kept } else { DiskFate::Retained };
        Self {
            schema: SCHEMA.into(),
            time: record.kept_at,
            user: record.kept_by.clone().into(),
            operation: "DELETE".into(),
            resource: Kind::Claim.api().plural.into(),
            namespace: record.claim.namespace.clone().into(),
            name: record.claim.name.clone().into(),
            object_uid: record.claim.uid.clone().into(),
            allowed_by: record.given_up.clone().map(Cow::from),
            volume: Some(AuditedVolume::of(volume, fate)),
            message: record.reason.clone().into(),
            ..Self::default()
        }
    }

    /// The record as an Event carries it. It has no caller's address, since a team may read the Event, and no message,
    /// since the Event has its own.
    pub(super) fn for_event(&self) -> String {
        let volume = self.volume.as_deref().cloned();
        let volume = volume.map(|volume| Box::new(AuditedVolume { driver: None, handle: None, path: None, ..volume }));
        serde_json::to_string(&Self { volume, caller: None, message: "".into(), ..self.clone() }).unwrap_or_default()
    }
}
