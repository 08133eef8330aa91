//! `holdfast trash`.

use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use super::confirmation::{Confirmation, show_plan};
use super::output::{Output, print, table};
use super::session::Session;
use super::target::{Target, not_found};
use super::{Globals, Result};
use crate::cluster::Query;
use crate::model::record::RecordState;
use crate::model::text::clip;
use crate::model::units::{show_duration, show_time};
use crate::model::{Kind, Record, Volume};
use crate::trash::{self, Error, Progress};

/// List the volumes that are kept, or purge them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdfast trash -A
  holdfast trash purge pvc/data-db-0 -n shop
  holdfast trash purge --all -A --yes")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// In every namespace
    #[arg(short = 'A', long, global = true)]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Expire an entry now: its reclaim policy is put back, and its disk is destroyed
    #[command(after_help = "Examples:\n  holdfast trash purge pv/pvc-5f1c --dry-run")]
    Purge {
        #[command(flatten)]
        target: Target,
        /// Every entry
        #[arg(long, conflicts_with = "words")]
        all: bool,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    namespace: String,
    claim: String,
    volume: String,
    size: String,
    state: &'static str,
    kept_by: Option<String>,
    kept_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    reason: String,
    #[serde(skip)]
    expiry: String,
    #[serde(skip)]
    purgeable: Option<Record>,
}

impl Entry {
    fn of(volume: &Volume) -> Option<Self> {
        let record = Record::on(volume).transpose()?;
        let record_state = record.as_ref().ok().map(|record| record.state(volume));
        let held = volume.spec.claim_ref.clone().unwrap_or_default();
        let reason = record.as_ref().map_or_else(|error| format!("its record {error}"), |record| record.reason.clone());
        let record = record.ok();
        let (state, expiry) = match (record_state, &record) {
            (Some(RecordState::Reused), _) => ("reused", "never".into()),
            (Some(RecordState::Reserved | RecordState::Returned), _) => ("restoring", "-".into()),
            (_, Some(record)) if !record.policy.destroys() => ("retained", "never".into()),
            (_, Some(record)) => (
                if record_state == Some(RecordState::Held) { "bound" } else { "kept" },
                record
                    .expires_at()
                    .map_or_else(|| format!("{} after release", show_duration(record.retention())), show_time),
            ),
            (_, None) => ("damaged", "never".into()),
        };
        let purgeable =
            record.clone().filter(|_| matches!(record_state, Some(RecordState::Held | RecordState::Released)));
        Some(Self {
            namespace: record.as_ref().map_or(held.namespace, |record| record.claim.namespace.clone()),
            claim: record.as_ref().map_or(held.name, |record| record.claim.name.clone()),
            volume: volume.metadata.name.clone(),
            size: volume.spec.capacity.storage.clone(),
            kept_by: record.as_ref().map(|record| record.kept_by.clone()),
            kept_at: record.as_ref().map(|record| record.kept_at),
            expires_at: purgeable.as_ref().and_then(Record::expires_at),
            state,
            reason,
            expiry,
            purgeable,
        })
    }

    fn cells(&self) -> [String; 8] {
        let by = clip(self.kept_by.as_deref().unwrap_or("-"), 48).into_owned();
        let at = self.kept_at.map_or_else(|| "-".into(), show_time);
        let [namespace, claim, volume, size] =
            [&self.namespace, &self.claim, &self.volume, &self.size].map(String::clone);
        [namespace, claim, volume, size, self.state.into(), by, at, self.expiry.clone()]
    }

    fn describe(&self) -> String {
        let [namespace, claim, volume, size, _, by, at, _] = self.cells();
        format!("volume {volume} ({size}) of claim {namespace}/{claim}, kept by {by} at {at}")
    }
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let target = match &args.command {
        Some(Command::Purge { target, all: false, .. }) => Some(target.parse(&[Kind::Claim, Kind::Volume])?),
        _ => None,
    };
    let session = globals.connect().await?;
    let target = target.map(|target| target.within(&session.namespace));
    // By annotation rather than by label, so that a volume whose label was removed still shows.
    let mut entries =
        session.reader.cluster.list(&Query::new(Kind::Volume, ""), |volume: Volume| Entry::of(&volume)).await?;
    entries.retain(|entry| match &target {
        Some(target) if target.kind == Kind::Volume => entry.volume == target.name,
        Some(target) => entry.namespace == target.namespace && entry.claim == target.name,
        None => args.all_namespaces || entry.namespace == session.namespace,
    });
    entries.sort_by(|a, b| (&a.namespace, &a.claim, a.kept_at).cmp(&(&b.namespace, &b.claim, b.kept_at)));

    match (args.command, target) {
        (None, _) => args.output.show(&entries, || match entries.is_empty() {
            true if args.all_namespaces => "The trash is empty.".into(),
            true => format!("The trash of namespace {} is empty.", session.namespace),
            false => {
                let header = ["NAMESPACE", "CLAIM", "VOLUME", "SIZE", "STATE", "BY", "KEPT", "EXPIRES"];
                table(header, entries.iter().map(Entry::cells))
            }
        })?,
        (Some(_), Some(target)) if entries.is_empty() => return Err(format!("{target} is not in the trash").into()),
        (Some(Command::Purge { confirmation, .. }), Some(target)) => {
            let entry = confirmation.choose(&target.to_string(), entries, Entry::describe)?;
            if entry.purgeable.is_none() {
                return Err(format!(
                    "volume {} is {}, so it is left alone; see holdfast scan",
                    entry.volume, entry.state
                )
                .into());
            }
            purge(&session, &confirmation, vec![entry]).await?;
        }
        (Some(Command::Purge { confirmation, .. }), None) => purge(&session, &confirmation, entries).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn purge(session: &Session, confirmation: &Confirmation, entries: Vec<Entry>) -> Result<()> {
    let step = |entry: &Entry| match (&entry.purgeable, entry.state) {
        (None, state) => format!("leave alone {}, which is {state}", entry.describe()),
        (_, "retained") => format!("forget {}; the disk stays, as it was Retain to begin with", entry.describe()),
        (_, "bound") => format!("have {} destroyed when its claim goes", entry.describe()),
        _ => format!("destroy {}", entry.describe()),
    };
    if entries.is_empty() {
        print("There is nothing to purge.");
        return Ok(());
    }
    show_plan("Purge the trash. This cannot be undone:", &entries.iter().map(step).collect::<Vec<_>>());
    if !confirmation.confirm()? {
        return Ok(());
    }
    let cluster = &session.reader.cluster;
    for (object, agreed) in entries.iter().filter_map(|e| Some((Kind::Volume.global(&e.volume), e.purgeable.as_ref()?)))
    {
        let step = async || {
            let volume: Volume = cluster.get(&object).await?.ok_or_else(|| Error::Refused(not_found(&object)))?;
            match Entry::of(&volume).and_then(|entry| entry.purgeable).filter(|now| now.claim.uid == agreed.claim.uid) {
                Some(record) => {
                    Ok(trash::put_policy_back(cluster, &volume, &record).await.map(|()| Progress::Finished)?)
                }
                None => Err(Error::Refused(format!("{object} has left the trash since the plan was made"))),
            }
        };
        confirmation.drive(step).await?;
        print(&format!("  purged {object}"));
    }
    Ok(())
}
