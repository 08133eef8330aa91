//! What the history, the trash's records and Holdfast's Events still know, where no replica's log has it.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;

use super::home;
use crate::cli::Result;
use crate::cli::session::Session;
use crate::cluster::{Error, Query, if_allowed};
use crate::facts::Reader;
use crate::model::text::digest;
use crate::model::{Decision, Entry, Kind, RecordedEvent, Volume, keys};
use crate::report::audit::{AuditRecord, Source};
use crate::report::history::Week;

/// Audit records from outside the log, by [`identity`].
pub struct Traces(HashMap<u64, AuditRecord<'static>>);

/// What is the same in every source of one fact. An object is deleted only once, and a trash record names the person
/// and the time that began it, where the log has a controller's later request.
fn identity(record: &AuditRecord) -> u64 {
    let is_deletion = record.operation == "DELETE" && record.decision != Decision::Deny && !record.dry_run;
    digest((&record.object_uid, (!is_deletion).then_some(record.time)))
}

impl Traces {
    /// Reads those of one namespace, or of all. A user who may not read them all gets those of their own namespace.
    pub async fn read(session: &Session, installed_in: &str, namespace: Option<&str>) -> Result<Self> {
        let scopes = namespace.map_or(vec!["", &session.namespace], |named| vec![named]);
        let (mut events, mut trash) = (None, None);
        for scope in scopes {
            let reader = session.reader.lenient().viewing(scope);
            if events.is_none() {
                events = if_allowed(in_events(&reader, scope).await)?;
            }
            if trash.is_none() {
                trash = if_allowed(in_trash(&reader, scope).await)?;
            }
        }
        let weeks = Query::new(Kind::ConfigMap, installed_in).labels(keys::HISTORY);
        let in_week = |week: Week| {
            let wanted = week.records().filter(|record| namespace.is_none_or(|named| home(record) == named));
            Some(wanted.map(|record| AuditRecord { source: Some(Source::History), ..record }).collect_vec())
        };
        let history = if_allowed(session.reader.cluster.list(&weeks, in_week).await)?.map(|weeks| weeks.concat());
        // A trash record takes the place of an Event, which anyone who may create Events could have written.
        Ok(Self(
            events
                .into_iter()
                .chain(history)
                .chain(trash)
                .flatten()
                .map(|record| (identity(&record), record))
                .collect(),
        ))
    }

    /// Drops what this record of the log already says.
    pub fn forget(&mut self, logged: &AuditRecord) {
        self.0.remove(&identity(logged));
    }

    /// Takes out those from before this time, oldest first.
    pub fn take_before(&mut self, time: Timestamp) -> impl Iterator<Item = AuditRecord<'static>> + use<> {
        let taken = self.0.extract_if(|_, record| record.time < time).map(|(_, record)| record);
        taken.sorted_by_key(|record| record.time)
    }
}

async fn in_trash(reader: &Reader, namespace: &str) -> Result<Vec<AuditRecord<'static>>, Error> {
    let deletion = |volume: Volume| {
        let entry = Entry::of(&volume).filter(|entry| !entry.record.is_ahead())?;
        (namespace.is_empty() || entry.record.claim.namespace == namespace)
            .then(|| AuditRecord { source: Some(Source::TrashRecord), ..AuditRecord::of_deletion(&entry) })
    };
    let mut found = reader.list_volumes(&Query::new(Kind::Volume, "").labels(keys::KEPT_FROM), &[], deletion).await?;
    found.extend(reader.held_volumes(namespace).await?.into_iter().filter_map(deletion));
    Ok(found)
}

async fn in_events(reader: &Reader, namespace: &str) -> Result<Vec<AuditRecord<'static>>, Error> {
    let list = async |namespace: &str| {
        reader.cluster.list(&Query::new(Kind::Event, namespace).fields("source=holdfast"), record_in).await
    };
    let mut found = list(namespace).await?;
    // The Events of volumes and namespaces are in `default`.
    if !["", "default"].contains(&namespace) {
        found.extend(if_allowed(list("default").await)?.into_iter().flatten());
    }
    Ok(found)
}

/// The record that an Event carries. One namespace's Events cannot speak for another.
fn record_in(event: RecordedEvent) -> Option<AuditRecord<'static>> {
    let record: AuditRecord = serde_json::from_str(event.metadata.annotation(keys::AUDIT_RECORD)?).ok()?;
    let namespace = &*event.metadata.namespace;
    let is_at_home = home(&record) == namespace || (record.namespace.is_empty() && namespace == "default");
    is_at_home.then(|| AuditRecord { message: event.message.into(), source: Some(Source::Event), ..record })
}
