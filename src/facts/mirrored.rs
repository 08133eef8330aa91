//! What the server's mirror keeps of each volume, and the questions that reviews ask of it. The answers only say what
//! to read, so that a request which concerns no kept disk costs none.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::num::NonZeroU64;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use crate::cluster::{Mirror, Summary};
use crate::model::entry::State;
use crate::model::kept_volume::{self, View};
use crate::model::record::{Driver, SavedClaim};
use crate::model::text::digest;
use crate::model::{Entry, Mark, Reason, Ref, Volume};

/// How many of the disks that one name has had can still return by themselves. It bounds what a claim's creation costs.
pub(super) const LAST_DISKS: usize = 4;

/// To save memory, it knows most names by their digests.
#[derive(Clone, Default)]
pub struct VolumeSummary {
    /// The qualified name in its `claimRef`.
    pub claim: Option<Arc<str>>,
    /// None unless it is bound, and either is marked or goes with its claim.
    pub live: Option<Live>,
    /// The KeptVolume that its record calls for.
    pub view: Option<Box<WantedView>>,
    /// The claim that could get it from the trash.
    next_claim: Option<Box<(u64, Rank)>>,
    /// The volume that its disk came from, if the disk was moved.
    pub moved_from: Option<Box<str>>,
    /// Its own Secrets, and their namespaces.
    secrets: Box<[u64]>,
}

#[derive(Clone, Copy)]
pub struct Live {
    pub claim_uid: u64,
    pub carried: Carried,
    /// Its own reclaim policy destroys the disk, even if it is kept ahead now.
    pub destroys: bool,
    pub is_covered: bool,
    pub bytes: u64,
}

#[derive(Clone)]
pub struct WantedView {
    pub namespace: String,
    pub namespace_uid: Option<String>,
    pub kept_at: Timestamp,
    /// As [`kept_volume::fingerprint`] gives it. None during a team's restore, which always needs a reconcile.
    pub fingerprint: Option<u64>,
}

/// Digests of a volume's mark and of its record as a protected claim's. The fields that come from the volume itself are
/// left out, so that a digest can be predicted from the claim.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Carried {
    mark: Option<NonZeroU64>,
    pub record: Option<NonZeroU64>,
}

impl Carried {
    /// Each part comes with a digest of what it saves of the namespace.
    pub fn new(mark: Option<(&Mark, u64)>, record: Option<(&SavedClaim, u64)>) -> Self {
        let of_claim = |(claim, namespace): (&SavedClaim, u64)| {
            digest((serde_json::to_string(claim).unwrap_or_default(), namespace))
        };
        let of_mark = |(Mark { record, min_retention_seconds, rests_on }, namespace): (&Mark, u64)| {
            digest((of_claim((&record.claim, namespace)), record.retention_seconds, min_retention_seconds, rests_on))
        };
        Self {
            mark: mark.map(of_mark).and_then(NonZeroU64::new),
            record: record.map(of_claim).and_then(NonZeroU64::new),
        }
    }

    pub fn on(volume: &Volume, entry: Option<&Entry>) -> Self {
        let is_protected = |entry: &&Entry| entry.state == State::Ahead && entry.record.why() == Reason::Protected;
        Self::new(
            Mark::on(volume).as_ref().map(|mark| (mark, digest(&mark.record.namespace))),
            entry.filter(is_protected).map(|Entry { record, .. }| (&record.claim, digest(&record.namespace))),
        )
    }
}

/// Puts a volume that is being restored first, and then the one that was kept last.
type Rank = Reverse<(bool, Timestamp)>;

pub(super) fn rank(entry: &Entry) -> Rank {
    Reverse((entry.is_restoring(), entry.record.kept_at))
}

fn next_claim(entry: &Entry) -> Option<Box<(u64, Rank)>> {
    Some((digest(entry.next_claim()?), rank(entry)).into())
}

impl VolumeSummary {
    pub fn of(volume: &Volume) -> Self {
        let entry = Entry::of(volume);
        let view = |entry @ Entry { record, .. }: &Entry| WantedView {
            namespace: record.claim.namespace.clone(),
            namespace_uid: record.namespace.uid.clone(),
            kept_at: record.kept_at,
            fingerprint: match record.driver() {
                Some(Driver::Team(_)) => None,
                _ => Some(kept_volume::fingerprint(&View::of(entry), &volume.metadata.uid)),
            },
        };
        Self {
            claim: volume.spec.claim_ref.as_ref().map(|claim_ref| claim_ref.to_ref().qualified().into()),
            live: Live::of(volume, entry.as_ref()),
            view: entry.as_ref().map(view).map(Box::new),
            next_claim: entry.as_ref().and_then(next_claim),
            moved_from: Some(volume.disk_name()).filter(|disk| *disk != volume.metadata.name).map(Box::from),
            secrets: volume.possible_secrets().flat_map(|secret| [digest(&secret.namespace), digest(secret)]).collect(),
        }
    }
}

impl Live {
    fn of(volume: &Volume, entry: Option<&Entry>) -> Option<Self> {
        let (carried, keeping) = (Carried::on(volume, entry), entry.filter(|entry| entry.keeps_disk()));
        // A deleted claim's volume is left alone. It keeps its mark, which counts again if the deletion is undone.
        let is_deleted = keeping.is_some_and(|entry| entry.state != State::Held) && carried.record.is_none();
        let destroys = volume.spec.policy.destroys() || keeping.is_some();
        let counts = volume.status.phase == "Bound" && !is_deleted && (destroys || volume.is_marked());
        let claim_uid = digest(&volume.spec.claim_ref.as_ref().filter(|_| counts)?.uid);
        Some(Self { claim_uid, carried, destroys, is_covered: volume.is_covered(), bytes: volume.bytes() })
    }
}

/// A kept volume is found by the claim that could get it, and by the name of its namespace.
impl Summary for VolumeSummary {
    fn groups(&self, _: &str) -> Vec<u64> {
        let by_claim = self.next_claim.iter().map(|next| digest(next.0));
        by_claim.chain(self.view.iter().map(|view| digest(&view.namespace))).collect()
    }
}

impl Mirror<VolumeSummary> {
    /// Takes in a write of the server's own, since the claim's next review may come before the watch shows it.
    pub fn note_written(&self, volume: &Volume) {
        let next_claim = Entry::of(volume).as_ref().and_then(next_claim);
        // A volume that the watch has not shown may be new, or may have gone already.
        self.update(&volume.to_ref(), |was| {
            (was.is_some() || next_claim.is_some()).then(|| VolumeSummary { next_claim, ..was.unwrap_or_default() })
        });
        self.note_version(&volume.metadata.resource_version);
    }

    /// The kept volumes that a claim of this name could get.
    pub fn kept_for(&self, claim: &Ref) -> Vec<Ref> {
        let ranked = self.in_group(digest(claim), |volume, summary| Some((summary.next_claim.as_ref()?.1, volume)));
        ranked.into_iter().sorted().take(LAST_DISKS).map(|(_, volume)| volume).collect()
    }

    /// Whether a namespace may have a disk, or a volume may name a Secret of it.
    pub fn may_concern(&self, namespace: &str) -> bool {
        let (prefix, key) = (format!("{namespace}/"), digest(namespace));
        let concerns = |volume: &VolumeSummary| {
            volume.claim.as_ref().is_some_and(|claim| claim.starts_with(&prefix) || volume.secrets.contains(&key))
        };
        !self.is_current() || !self.in_namespace("", |_, volume| concerns(volume).then_some(())).is_empty()
    }

    /// The names of the claimed volumes that these disks have.
    pub fn having(&self, disks: &HashSet<&str>) -> Vec<String> {
        self.in_namespace("", |name, volume| {
            (volume.claim.is_some() && disks.contains(volume.moved_from.as_deref().unwrap_or(name)))
                .then(|| name.into())
        })
    }

    /// The names of the claimed volumes that name this Secret, or without one, any Secret of the namespace.
    pub fn naming(&self, namespace: &str, secret: Option<&Ref>) -> Vec<String> {
        let key = secret.map_or_else(|| digest(namespace), digest);
        self.in_namespace("", |name, volume| {
            (volume.claim.is_some() && volume.secrets.contains(&key)).then(|| name.into())
        })
    }
}
