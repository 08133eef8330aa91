//! Makes a record fit among its volume's annotations, which share 256 KiB. A claim's labels have no such limit.

use std::cmp::Reverse;

use serde_json::json;

use super::application::is_telling;
use super::meta::StringMap;
use super::record::seal;
use super::tracking::names_a_manager;
use super::{Mark, Record, Volume, keys};

/// What a mark and a trash record may take together. The rest is left to others.
const MOST_BYTES: usize = 192 * 1024;
const LIMIT: usize = 256 * 1024;
/// For the keys, and for Holdfast's short annotations, such as an approval.
const SPARE: usize = 4 * 1024;

impl Volume {
    fn room(&self) -> usize {
        let others = self.metadata.annotations.iter().filter(|(key, _)| !key.starts_with(keys::PREFIX));
        (LIMIT - SPARE).saturating_sub(others.map(|(key, value)| key.len() + value.len()).sum()).min(MOST_BYTES)
    }

    /// How long its mark's text may be.
    pub fn room_for_mark(&self) -> usize {
        self.room() / 3
    }

    /// How long its trash record's text may be.
    pub fn room_for_record(&self) -> usize {
        self.room() - self.room_for_mark()
    }
}

impl Mark {
    /// The same mark, cut down as a record is. Its workloads are dropped last.
    pub fn within(mut self, room: usize) -> Self {
        let own_bytes = seal(&self).len() - self.record.encode().len();
        self.record = self.record.within(room.saturating_sub(own_bytes));
        if seal(&self).len() > room {
            self.rests_on.clear();
        }
        self
    }
}

impl Record {
    /// The same record, with labels and annotations dropped until it is no longer than `room` when encoded. The largest
    /// are dropped first, and those of Holdfast and of deployers last.
    pub fn within(mut self, room: usize) -> Self {
        let Some(mut excess) = self.excess(room) else { return self };
        let mut maps: Vec<&mut StringMap> =
            vec![&mut self.claim.labels, &mut self.claim.annotations, &mut self.namespace.annotations];
        maps.extend(&mut self.namespace.labels);
        maps.extend(self.restore.iter_mut().flat_map(|restore| [&mut restore.labels, &mut restore.annotations]));
        let mut entries = Vec::new();
        for (index, map) in maps.iter().enumerate() {
            entries.extend(map.iter().map(|(key, value)| {
                let is_needed = key.starts_with(keys::PREFIX) || names_a_manager(key) || is_telling(key);
                let bytes = json!({key: value}).to_string().len() - "{}".len();
                (is_needed, Reverse(bytes), index, key.clone())
            }));
        }
        entries.sort();
        for (_, Reverse(bytes), index, key) in entries {
            if excess > 0 {
                maps[index].remove(&key);
                excess = excess.saturating_sub(bytes);
            }
        }
        if self.excess(room).is_some() {
            let spec = &mut self.claim.spec;
            (spec.selector, spec.data_source, spec.data_source_ref, spec.resources.limits) = Default::default();
            (self.claim.owners, self.group) = Default::default();
            self.restore.iter_mut().for_each(|restore| restore.owners.clear());
        }
        self
    }

    fn excess(&self, room: usize) -> Option<usize> {
        self.encode().len().checked_sub(room).filter(|excess| *excess > 0)
    }
}

#[test]
fn a_record_and_a_mark_fit_whatever_the_claim_and_the_volume_carry() {
    let mut record = Record::default();
    record.claim.labels.extend((0..5000).map(|n| (format!("label-{n}"), "x".repeat(60))));
    record.claim.annotations.insert("quotes".into(), "\"".repeat(30_000));
    record.claim.spec.selector = Some(json!("x".repeat(2000)));
    let wanted = [("app", "db"), (keys::PROTECT, "true"), ("app.kubernetes.io/managed-by", "Helm")];
    record.claim.labels.extend(wanted.map(|(key, value)| (key.into(), value.into())));
    for (own_bytes, keeps_labels) in [(0, true), (200_000, true), (255_000, false)] {
        let mut volume = Volume::default();
        volume.metadata.annotations.insert("own".into(), "x".repeat(own_bytes));
        let fitted = [volume.room_for_mark(), volume.room_for_record()].map(|room| record.clone().within(room));
        assert!(own_bytes + fitted.iter().map(|record| record.encode().len()).sum::<usize>() <= LIMIT - SPARE);
        assert_eq!(wanted.iter().all(|(key, _)| fitted[0].claim.labels.contains_key(*key)), keeps_labels);
        assert_eq!(fitted[0].clone().within(volume.room_for_mark()), fitted[0]);
    }
}
