//! Tells a namespace from an earlier one of the same name, whose disks and Secrets belong to someone else.

use jiff::Timestamp;

use super::{Config, Meta, Record};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceId {
    pub uid: String,
    pub created_at: Timestamp,
}

impl NamespaceId {
    pub fn of(namespace: &Meta) -> Self {
        Self { uid: namespace.uid.clone(), created_at: namespace.creation_timestamp.unwrap_or_default() }
    }

    /// Whether something that was kept for a namespace of this name belongs to this namespace. That goes by UID; a
    /// record without one goes by whether it is younger than the namespace.
    pub fn owns(&self, uid: Option<&str>, kept_at: Timestamp, config: &Config) -> bool {
        config.trash.trust_namespace_names || uid.map_or(self.created_at <= kept_at, |uid| uid == self.uid)
    }

    pub fn owns_disk(&self, record: &Record, config: &Config) -> bool {
        self.owns(record.namespace.uid.as_deref(), record.kept_at, config)
    }
}
