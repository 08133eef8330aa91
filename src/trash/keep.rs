//! Writes the records of the disks that the policy wants kept.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::{cap, store};
use crate::cluster::{Cluster, Error};
use crate::model::config::TrashConfig;
use crate::model::record::{Replace, SavedClaim};
use crate::model::text::clip;
use crate::model::units::after;
use crate::model::{Claim, Record, User, Volume};
use crate::policy::fate::{Disk, Fate, Loss};

const ATTEMPTS: usize = 5;
const WRITES_AT_ONCE: usize = 8;

/// Why a disk is kept now.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// Its claim's deletion is let through, or has been. Only this is limited by the cap.
    Deletion,
    /// Its claim's deletion is refused, so it is kept ahead of the next try.
    Refusal,
    /// Its claim is protected, so it is kept ahead.
    Protection,
    /// A restore takes its claim away.
    Restore,
    Replace,
}

#[derive(Clone, Copy)]
pub struct KeepOptions<'a> {
    pub occasion: Occasion,
    pub by: &'a str,
    pub reason: &'a str,
    pub config: &'a TrashConfig,
    pub dry_run: bool,
}

/// Keeps those of one namespace's disks that are to be kept, and sets each one's fate to what came of it. After an
/// error, those whose record is not written are still [`Fate::ToKeep`]; so are all in a dry run.
pub async fn keep(cluster: &Cluster, disks: &mut [Disk], options: &KeepOptions<'_>) -> Result<(), Error> {
    let _room = apply_cap(cluster, disks, options).await;
    if options.dry_run {
        return Ok(());
    }
    let writes: Vec<_> = disks.iter_mut().map(|disk| keep_one(cluster, disk, options)).collect();
    stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).fold(Ok(()), async |all, one| all.and(one)).await
}

async fn apply_cap(cluster: &Cluster, disks: &mut [Disk], options: &KeepOptions<'_>) -> Option<cap::Room> {
    let most = options.config.max_per_namespace.filter(|_| options.occasion == Occasion::Deletion)?;
    let new: Vec<&mut Disk> = disks.iter_mut().filter(|disk| matches!(disk.fate, Fate::ToKeep(_))).collect();
    new.iter().filter_map(|disk| disk.volume.as_ref()).for_each(|volume| cap::note_version(&volume.metadata));
    let room = cap::room(cluster, &new.first()?.claim.metadata.namespace, most).await?;
    new.into_iter().skip(room.free).for_each(|disk| disk.fate = Fate::Destroyed(Loss::Full(most)));
    Some(room)
}

async fn keep_one(cluster: &Cluster, disk: &mut Disk, options: &KeepOptions<'_>) -> Result<(), Error> {
    let is_ahead = matches!(options.occasion, Occasion::Refusal | Occasion::Protection);
    let retention = match disk.fate {
        Fate::ToKeep(retention) | Fate::Kept { retention, .. } => retention,
        Fate::Retained { is_recorded: true } if !is_ahead => options.config.retention,
        _ => return Ok(()),
    };
    let (mut attempts, mut read) = (1..ATTEMPTS, disk.volume.clone());
    let error = loop {
        match attempt(cluster, disk, read.take(), retention, options).await {
            Ok(fate) => {
                disk.fate = fate;
                return Ok(());
            }
            Err(error) if error.is_stale() && attempts.next().is_some() => {}
            Err(error) => break error,
        }
    };
    let soon = after(cluster.now(), options.config.undo_after);
    let lasts = |record: Record| record.protected || record.remembered_until.is_some_and(|until| until > soon);
    if matches!(disk.fate, Fate::Retained { .. }) || disk.volume.as_ref().and_then(Record::active).is_some_and(lasts) {
        tracing::warn!("{error}; the disk stays all the same");
        return Ok(());
    }
    disk.fate = Fate::ToKeep(retention);
    Err(error)
}

/// One read, unless the volume is given, and one guarded write.
async fn attempt(
    cluster: &Cluster,
    disk: &Disk,
    volume: Option<Volume>,
    retention: Duration,
    options: &KeepOptions<'_>,
) -> Result<Fate, Error> {
    let volume = match volume {
        None => cluster.get::<Volume>(&disk.volume_ref()).await?,
        read => read,
    };
    let too_late = Fate::Destroyed(Loss::Failed("its claim went first".into()));
    let Some(volume) = volume.filter(|volume| volume.is_bound_to(&disk.claim)) else { return Ok(too_late) };
    let earlier = Record::active(&volume);
    let whole: Option<Claim> = if disk.claim.is_abridged { cluster.get(&disk.claim.to_ref()).await? } else { None };
    let saved = SavedClaim::of(whole.as_ref().filter(|whole| volume.is_bound_to(whole)).unwrap_or(&disk.claim));
    drop(whole);
    let is_retained = !volume.spec.policy.destroys();
    let record = match earlier.clone() {
        _ if volume.metadata.is_terminating() && !is_retained => return Ok(Fate::Destroyed(Loss::Terminating)),
        _ if is_retained && (volume.metadata.is_terminating() || Record::read(&volume).is_err()) => {
            return Ok(Fate::Retained { is_recorded: false });
        }
        None if volume.is_released() => {
            return Ok(if is_retained { Fate::Retained { is_recorded: false } } else { too_late });
        }
        // The namespace controller got here before the person who deleted the namespace.
        Some(record) if volume.is_released() && User::named(&record.kept_by).is_control_plane() => {
            Record { kept_by: clip(options.by, 256).into(), ..record }
        }
        Some(record) if volume.is_released() => record,
        _ => {
            let fresh = Record::new(&volume, saved, retention, cluster.now());
            next_record(fresh, disk, earlier.as_ref(), options)
        }
    };
    if earlier.as_ref() != Some(&record) {
        store::save(cluster, &volume, &record).await?;
    }
    let if_deleted_by = record.remembered_until.filter(|_| record.ahead && !record.protected);
    Ok(match record.policy.destroys() {
        true => Fate::Kept { retention: record.retention(), if_deleted_by },
        false => Fate::Retained { is_recorded: true },
    })
}

/// The record that the volume should have. A deletion always changes `kept_at`: that write is what stops an undo
/// which is under way.
fn next_record(mut record: Record, disk: &Disk, earlier: Option<&Record>, options: &KeepOptions) -> Record {
    let now = record.kept_at;
    (record.kept_by, record.reason) = (clip(options.by, 256).into(), clip(options.reason, 512).into());
    record.namespace_labels = disk.namespace_labels.clone().or_else(|| earlier?.namespace_labels.clone());
    if let Some(earlier) = earlier {
        (record.policy, record.finalizers) = (earlier.policy, earlier.finalizers.clone());
    }
    let earlier = earlier.filter(|earlier| earlier.claim.uid == record.claim.uid);
    if let Some(earlier) = earlier {
        record.retention_seconds = record.retention_seconds.max(earlier.retention_seconds);
        (record.protected, record.remembered_until) = (earlier.protected, earlier.remembered_until);
        record.replace = earlier.replace.clone();
        // A controller only carries out what a person asked for, and so does not take their place.
        let is_following_up = !earlier.ahead && User::named(options.by).is_control_plane();
        if is_following_up || options.occasion == Occasion::Protection {
            (record.kept_by, record.reason) = (earlier.kept_by.clone(), earlier.reason.clone());
        }
    }
    match options.occasion {
        Occasion::Deletion | Occasion::Restore => return record,
        Occasion::Replace => return Record { replace: record.replace.or(Some(Replace::default())), ..record },
        Occasion::Protection => record.protected = true,
        Occasion::Refusal => {
            // A client that retries in a loop costs one write a minute, where the memory lasts a day.
            let remember_for = options.config.remember_for;
            let recent = after(now, remember_for - remember_for / 1440);
            let current = record.remembered_until.filter(|until| *until > recent);
            record.remembered_until = current.or(Some(after(now, remember_for)));
        }
    }
    record.ahead = earlier.is_none_or(|earlier| earlier.ahead);
    record.kept_at = earlier.map_or(now, |earlier| earlier.kept_at);
    record
}
