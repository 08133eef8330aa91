//! The one writer of volumes. It asks the lifecycle what an event does, carries that out if the volume is still as
//! it was read, and logs, counts and records the step.

use std::sync::Arc;

use jiff::Timestamp;

use super::cap::Cap;
use super::secrets;
use super::uptime::Uptime;
use super::{Error, Refusal};
use crate::cluster::{self, Query};
use crate::facts::Reader;
use crate::model::record::Driver;
use crate::model::{Config, Entry, Kind, Ref, Volume};
use crate::policy::trash::lifecycle::{self, Authority, Context, Event, Next, Sharing, TrashStep, Write};
use crate::report::audit::AuditRecord;
use crate::report::{Actor, Report, Throttle};

const SECRETS_NOT_KEPT: &str =
    "; its Secrets were not kept, as trash.secrets is off, so a password that was generated again will not fit";

/// What the webhook and the controllers of one replica share.
pub struct Server {
    pub reader: Reader,
    pub config: Config,
    pub report: Arc<Report>,
    /// What has just been recorded or done, and need not be again.
    pub recorded: Throttle,
    pub cap: Cap,
    pub secret_turns: secrets::Turns,
    pub uptime: Uptime,
}

/// The trash, as one user works on it.
#[derive(Clone, Copy)]
pub struct Trash<'a> {
    pub reader: &'a Reader,
    pub config: &'a Config,
    pub user: &'a str,
    pub role: Role<'a>,
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// Writes to volumes, claims and pods, and needs no server. The webhook records the writes to volumes.
    Administrator,
    /// Deletes, evicts and makes claims and pods, and asks the server for the writes to volumes.
    Team,
    /// Writes to volumes, and waits for the rest.
    Server(&'a Server, Cause<'a>),
}

/// Why the server acts.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    Controller,
    /// The review's own audit record tells of the step, which is therefore only counted.
    Review,
    /// A team asked on this object. Each step's Event is repeated there, where the team can see it.
    Request {
        object: &'a Ref,
        uid: &'a str,
        at: Timestamp,
    },
    /// This claim was given a kept volume as it was created. Each step's Event is repeated there.
    HandOver {
        object: &'a Ref,
        uid: &'a str,
    },
}

impl Server {
    pub fn new(reader: Reader, config: Config, report: Arc<Report>) -> Self {
        let (recorded, cap, secret_turns, uptime) = Default::default();
        Self { reader, config, report, recorded, cap, secret_turns, uptime }
    }

    pub fn trash<'a>(&'a self, user: &'a str, cause: Cause<'a>) -> Trash<'a> {
        Trash { reader: &self.reader, config: &self.config, user, role: Role::Server(self, cause) }
    }

    pub fn now(&self) -> Timestamp {
        self.reader.cluster.now()
    }

    pub fn actor<'a>(&self, user: &'a str) -> Actor<'a> {
        Actor { user, caller: None, mode: self.config.mode, time: self.now() }
    }
}

impl<'a> Trash<'a> {
    /// None for a command.
    pub(super) fn server(self) -> Option<&'a Server> {
        if let Role::Server(server, _) = self.role { Some(server) } else { None }
    }

    pub fn authority(self) -> Authority {
        match self.role {
            Role::Team => Authority::Team { asked_at: self.reader.cluster.now() },
            Role::Server(_, Cause::Request { at, .. }) => Authority::Team { asked_at: at },
            _ => Authority::Administrator,
        }
    }

    /// Who drives a restore whose steps this user takes.
    pub(super) fn driver(self) -> Driver {
        match self.role {
            Role::Team | Role::Server(_, Cause::Request { .. }) => Driver::Team(self.user.into()),
            Role::Server(_, Cause::HandOver { .. }) => Driver::HandOver(self.user.into()),
            _ => Driver::Administrator,
        }
    }

    pub fn context(self, sharing: Option<&'a Sharing>) -> Context<'a> {
        let now = self.reader.cluster.now();
        let up_since = self.server().map(|server| server.uptime.since(now));
        Context { config: self.config, now, sharing, up_since }
    }

    /// Decides what the event does, and does it. Returns the volume as it is then.
    pub async fn apply(self, volume: &Volume, event: Event<'_>) -> Result<Volume, Error> {
        match self.decide(volume, event).await? {
            Next::Write(write, step) => Ok(self.write(volume, &write, step).await?),
            Next::Refuse(why) => Err(Refusal::Lifecycle(volume.to_ref(), why).into()),
            _ => Ok(volume.clone()),
        }
    }

    /// As [`Self::apply`], and once more if the volume has changed since it was read.
    pub async fn apply_afresh(self, volume: &Volume, event: Event<'_>) -> Result<Volume, Error> {
        match self.apply(volume, event).await {
            Err(Error::Cluster(error)) if error.is_conflict() => {
                let again = self.reader.cluster.get::<Volume>(&volume.to_ref()).await?;
                let uid = |volume: &Volume| volume.spec.claim_ref.as_ref().map(|claim_ref| claim_ref.uid.clone());
                self.apply(&again.filter(|again| uid(again) == uid(volume)).ok_or(error)?, event).await
            }
            result => result,
        }
    }

    /// Decides what the event does. If the disk is to go, that takes a list of all volumes.
    pub async fn decide(self, volume: &Volume, event: Event<'_>) -> Result<Next, cluster::Error> {
        match self.decide_with(volume, event, None).await? {
            Next::CheckSharing => self.decide_with(volume, event, Some(&self.sharing([volume]).await?)).await,
            next => Ok(next),
        }
    }

    /// As [`Self::decide`], for a caller who makes one list for many volumes.
    pub async fn decide_with(
        self,
        volume: &Volume,
        event: Event<'_>,
        sharing: Option<&Sharing>,
    ) -> Result<Next, cluster::Error> {
        self.reader.ask(|facts| lifecycle::next(facts, volume, event, self.context(sharing))).await
    }

    /// Finds the other volumes on these volumes' disks, in one list.
    pub async fn sharing(self, volumes: impl IntoIterator<Item = &Volume>) -> Result<Sharing, cluster::Error> {
        let mut sharing = Sharing::of(volumes);
        if !sharing.is_empty() {
            let see = |other: Volume| sharing.see(&other, &self.config.node_keys);
            self.reader.cluster.for_each(&Query::new(Kind::Volume, ""), see).await?;
        }
        Ok(sharing)
    }

    /// Carries out what the lifecycle has decided, and returns the volume as it is then.
    pub async fn write(
        self,
        volume: &Volume,
        write: &Write,
        step: Option<TrashStep>,
    ) -> Result<Volume, cluster::Error> {
        let cluster = &self.reader.cluster;
        let patch = write.patch(volume, cluster.now());
        let written: Volume = cluster.patch_as(Kind::Volume, &volume.metadata, patch).await?;
        if let Some(server) = self.server() {
            server.reader.volumes.note_written(&written);
            let released = |volume: &Volume| Entry::of(volume).filter(|entry| entry.record.released_at.is_some());
            if let Some(entry) = released(&written).filter(|_| released(volume).is_none()) {
                server.report.history.note(&AuditRecord::of_deletion(&entry));
            }
        }
        if let Some((step, record)) = step.zip(write.record(volume)) {
            let lacks_secrets =
                step == TrashStep::Finish && record.is_restoring_by_itself() && !self.config.trash.secrets;
            let message = step.describe(&record) + if lacks_secrets { SECRETS_NOT_KEPT } else { "" };
            self.record(step, volume, &record.claim.to_ref(), &message);
        }
        Ok(written)
    }

    pub(super) fn record(self, step: TrashStep, volume: &Volume, claim: &Ref, message: &str) {
        let Role::Server(server, cause) = self.role else { return };
        let also_on = match cause {
            Cause::Review => return server.report.metrics.count_trash(step),
            Cause::Controller => None,
            Cause::Request { object, uid, .. } | Cause::HandOver { object, uid } => Some((object, uid)),
        };
        server.report.record_trash_step(server.actor(self.user), step, (volume, claim), also_on, message);
    }
}
