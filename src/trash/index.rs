//! Which kept volumes a claim's name could get, as the watch has shown them. It only says what to read, so that the
//! creation of any other claim costs no request.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::Server;
use crate::cluster::{Error, WatchEvent};
use crate::facts::Reader;
use crate::model::entry::State;
use crate::model::text::digest;
use crate::model::{Entry, Ref, Volume};

#[derive(Default)]
pub struct Index(Mutex<Names>);

/// The index itself. To save memory, it knows a claim by a digest of its name.
#[derive(Default)]
struct Names {
    claim_of: HashMap<Box<str>, u64>,
    volumes_of: HashMap<u64, Vec<Box<str>>>,
    has_listed: bool,
}

/// The claim that an entry is being restored as, or else the one that it was kept for.
fn claim_of(entry: &Entry) -> Option<Ref> {
    (entry.state != State::Ahead).then(|| entry.record.restore_target().unwrap_or_else(|| entry.claim()))
}

impl Index {
    pub fn on_volume(&self, event: &WatchEvent<Volume>) {
        match event.object() {
            Some((volume, exists)) => self.note(volume, exists),
            None if matches!(event, WatchEvent::Listed) => self.0.lock().has_listed = true,
            None => *self.0.lock() = Names::default(),
        }
    }

    pub(super) fn note(&self, volume: &Volume, exists: bool) {
        let (name, Names { claim_of: claims, volumes_of, .. }) = (volume.metadata.name.as_str(), &mut *self.0.lock());
        if let Some(was) = claims.remove(name) {
            let others: Vec<_> =
                volumes_of.remove(&was).into_iter().flatten().filter(|other| **other != *name).collect();
            volumes_of.extend((!others.is_empty()).then_some((was, others)));
        }
        if let Some(claim) = Entry::of(volume).filter(|_| exists).as_ref().and_then(claim_of).map(digest) {
            claims.insert(name.into(), claim);
            volumes_of.entry(claim).or_default().push(name.into());
        }
    }

    /// None until the watch has listed.
    pub fn volumes_for(&self, claim: &Ref) -> Option<Vec<String>> {
        let names = self.0.lock();
        let volumes = names.volumes_of.get(&digest(claim)).into_iter().flatten();
        names.has_listed.then(|| volumes.map(ToString::to_string).collect())
    }
}

impl Server {
    /// The names of the volumes that were kept for a claim of this name, or are being restored as one.
    pub async fn volumes_for(&self, reader: &Reader, claim: &Ref) -> Result<Vec<String>, Error> {
        if let Some(volumes) = self.index.volumes_for(claim) {
            return Ok(volumes);
        }
        let mut volumes = Vec::new();
        let see = |entry: Entry| {
            volumes.extend((claim_of(&entry).as_ref() == Some(claim)).then_some(entry.volume.metadata.name))
        };
        self.cap.visit(&reader.cluster, &claim.namespace, see).await?;
        Ok(volumes)
    }
}
