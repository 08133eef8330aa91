//! Finds the audit records in one entry of a log, wherever they are nested in its JSON, as objects or as strings.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Sink;
use crate::report::audit::{AuditRecord, SCHEMA};

/// Text that is in every record, however the record is escaped.
const MARK: &str = "holdfast.dev";
/// These two limits keep the time that a search takes in proportion to the size of its input.
const DEEPEST: usize = 32;
const MOST_FALSE_STARTS: usize = 64;

#[derive(Default)]
pub struct Search {
    /// A shipper may hold a record both as text and parsed.
    seen: HashSet<u64>,
    /// How many records were cut or unreadable.
    pub lost: u64,
    pub is_stopped: bool,
}

impl Search {
    pub fn through(entry: &str, sink: &mut impl Sink) -> Self {
        let mut search = Self::default();
        search.text(entry, 0, sink);
        search
    }

    pub fn found(&self) -> u64 {
        self.seen.len() as u64
    }

    /// Searches each JSON value in a text, which may also hold a prefix, or the cut end of another entry.
    fn text(&mut self, mut text: &str, depth: usize, sink: &mut impl Sink) {
        if !text.contains(MARK) {
            return;
        }
        let (mut false_starts, mut is_cut) = (0, false);
        while let Some(start) = text.find(['{', '[']).filter(|_| false_starts < MOST_FALSE_STARTS) {
            text = &text[start..];
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
            match values.next() {
                Some(Ok(value)) => {
                    self.value(value.get(), depth, sink);
                    text = &text[values.byte_offset()..];
                }
                failure => {
                    is_cut |= text.starts_with(r#"{"schema""#) || matches!(failure, Some(Err(error)) if error.is_eof());
                    (text, false_starts) = (&text[1..], false_starts + 1);
                }
            }
        }
        self.lost += u64::from(is_cut);
    }

    fn value(&mut self, json: &str, depth: usize, sink: &mut impl Sink) {
        if self.is_stopped || depth > DEEPEST || !json.contains(MARK) {
            return;
        }
        let children: Vec<&RawValue> = match json.as_bytes().first() {
            Some(b'"') => return self.text(&serde_json::from_str::<String>(json).unwrap_or_default(), depth + 1, sink),
            Some(b'[') => serde_json::from_str(json).unwrap_or_default(),
            _ => {
                if let Some(record) = serde_json::from_str::<AuditRecord>(json).ok().filter(|r| r.schema == SCHEMA) {
                    return self.deliver(record, sink);
                }
                let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
                if members.get("schema").is_some_and(|schema| schema.get().contains(MARK)) {
                    // A shipper that merges its own fields in can repeat a key, which only a `Value` forgives.
                    let merged = serde_json::from_str::<serde_json::Value>(json).and_then(AuditRecord::deserialize);
                    match merged.ok().filter(|record| record.schema == SCHEMA) {
                        Some(record) => return self.deliver(record, sink),
                        None => self.lost += 1,
                    }
                }
                members.into_values().collect()
            }
        };
        children.into_iter().for_each(|child| self.value(child.get(), depth + 1, sink));
    }

    fn deliver(&mut self, record: AuditRecord<'static>, sink: &mut impl Sink) {
        // A shipper may round the time of its parsed copy, so that counts only where there is no review's UID.
        let time = record.uid.is_empty().then_some(record.time);
        let key =
            self.seen.hasher().hash_one((&record.uid, time, &record.name, &record.message, record.duration_micros));
        if self.seen.insert(key) {
            self.is_stopped = !sink(record);
        }
    }
}
