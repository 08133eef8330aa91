//! Keeps the disks that the policy wants kept, as far as the cap has room for them.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::OwnedMutexGuard;

use super::cap::Cap;
use super::{Cause, Server, Trash};
use crate::cluster::Error;
use crate::model::record::SavedClaim;
use crate::model::{Claim, Record, Volume};
use crate::policy::trash::cap::{Usage, needs_room};
use crate::policy::trash::fate::{Disk, Fate};
use crate::policy::trash::lifecycle::{self, Due, Event, Keep, Next, TrashStep};

const ATTEMPTS: usize = 5;
const WRITES_AT_ONCE: usize = 8;

impl Trash<'_> {
    /// Keeps those of the disks that are to be kept, and sets each one's fate to what came of it. After an
    /// error, those whose record is not written are still [`Fate::ToKeep`].
    pub async fn keep(self, disks: &mut [Disk], reason: &str) -> Result<(), Error> {
        let mut result = Ok(());
        for disks in disks.chunk_by_mut(|a, b| a.claim.metadata.namespace == b.claim.metadata.namespace) {
            let _lock = self.apply_cap(disks).await;
            // A write's future is large, so each is made only when its turn comes.
            let writes = stream::iter(disks).map(|disk| self.keep_one(disk, reason)).buffer_unordered(WRITES_AT_ONCE);
            result = writes.boxed().fold(result, async |all, one| all.and(one)).await;
        }
        result
    }

    /// Gives up the disks that there is no room for, and writes nothing. The lock reserves the room for the rest.
    pub async fn apply_cap(self, disks: &mut [Disk]) -> Option<OwnedMutexGuard<()>> {
        let most = self.config.trash.max_per_namespace?;
        let own = Cap::default();
        let cap = self.server().map_or(&own, |server| &server.cap);
        let new: Vec<&mut Disk> =
            disks.iter_mut().filter(|disk| needs_room(disk, self.authority(), self.reader.cluster.now())).collect();
        for volume in new.iter().filter_map(|disk| disk.volume.as_ref()) {
            self.reader.volumes.note_version(&volume.metadata.resource_version);
        }
        let has_room = |usage: Usage| usage.room(most, &new) >= new.len();
        let first = new.first()?;
        let is_its_own = |record: &Record| first.namespace.as_ref().is_none_or(|id| id.owns_disk(record, self.config));
        // A refusal loses nothing here, so a team's request also counts the keeps whose claims have yet to go.
        let (namespace, counts_all) = (&first.claim.metadata.namespace, first.occasion.is_command());
        let (usage, lock) = cap.usage(self.reader, namespace, counts_all, is_its_own, has_room).await?;
        usage.limit(most, new);
        Some(lock)
    }

    async fn keep_one(self, disk: &mut Disk, reason: &str) -> Result<(), Error> {
        let retention = match (lifecycle::due(disk, self.context(None)), &disk.volume) {
            (Due::Keep(retention), _) => retention,
            (Due::LetGo(loss), Some(volume)) => {
                // Once a volume that was kept ahead has its policy back, its mark counts again.
                let undone = self.apply_afresh(volume, Event::LetGo(loss)).await;
                let unmarked = async { self.apply_afresh(&undone?, Event::LetGo(loss)).await };
                unmarked.await.inspect_err(|error| tracing::warn!("{error}")).ok();
                return Ok(());
            }
            _ => return Ok(()),
        };
        let error = match self.write_record(Keep { disk, retention, by: self.user, reason }).await {
            Ok((fate, volume)) => {
                disk.volume = Some(volume);
                disk.set_fate(fate);
                return Ok(());
            }
            Err(error) => error,
        };
        if lifecycle::is_safe_unwritten(disk, self.context(None)) {
            tracing::warn!("{error}; the disk stays all the same");
            return Ok(());
        }
        disk.fate = Fate::ToKeep(retention);
        Err(error)
    }

    /// One guarded write. If the volume has changed since it was read, it is read again.
    async fn write_record(self, keep: Keep<'_>) -> Result<(Fate, Volume), Error> {
        let (cluster, mut disk) = (&self.reader.cluster, keep.disk.clone());
        if disk.claim.is_abridged {
            // Many writes wait at once, so each holds no more of its claim than the record saves.
            let whole: Option<Claim> = cluster.get(&disk.claim.to_ref()).await?;
            let saved = whole.map(|whole| SavedClaim::of(&whole)).filter(|saved| saved.uid == disk.claim.metadata.uid);
            disk.claim.metadata.annotations.extend(saved.unwrap_or_default().annotations);
        }
        let (mut attempts, mut read) = (1..ATTEMPTS, disk.volume.take());
        let keep = Keep { disk: &disk, ..keep };
        loop {
            let volume: Volume = match read.take() {
                Some(volume) => volume,
                None => cluster.get(&disk.volume_ref()).await?.unwrap_or_default(),
            };
            let Next::Write(write, step) = self.decide_with(&volume, Event::Keep(&keep), None).await? else {
                return Ok((keep.fate(&volume), volume));
            };
            match self.write(&volume, &write, step).await {
                Err(error) if error.is_stale() && attempts.next().is_some() => {}
                written => return written.map(|written| (keep.fate(&written), written)),
            }
        }
    }
}

impl Server {
    /// Keeps a disk that a controller has found. If it turns out that it cannot be kept, that is recorded once.
    pub async fn keep_found(&self, disk: Disk, by: &str, reason: &str) -> Result<(), Error> {
        let (trash, mut disks) = (self.trash(by, Cause::Controller), [disk]);
        trash.keep(&mut disks, reason).await?;
        if let [Disk { fate: Fate::Destroyed(loss), volume: Some(volume), claim, .. }] = &disks
            && let Some(reason) = loss.miss()
            && self.recorded.allows(&claim.metadata.uid, Duration::from_hours(24))
        {
            self.report.metrics.count_missed_keep(reason, true);
            trash.record(TrashStep::Miss, volume, &claim.to_ref(), &format!("it is not kept, as {loss}"));
        }
        Ok(())
    }
}
