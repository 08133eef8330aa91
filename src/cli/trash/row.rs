//! One row of `holdfast trash`.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::output::table;
use crate::facts::Reader;
use crate::model::entry::{Phase, Stored};
use crate::model::meta::StringMap;
use crate::model::text::{clip, counted};
use crate::model::units::{Tally, show_age, show_bytes, show_duration, show_time, until};
use crate::model::{Config, Entry, Kind, Reason, Record, Ref, Volume};
use crate::policy::restore::automatic::Returns;
use crate::policy::trash::lifecycle::Context;
use crate::policy::{Facts, each, if_readable};
use crate::trash::{Error, Refusal};

const HEADER: [&str; 11] =
    ["NAMESPACE", "CLAIM", "VOLUME", "SIZE", "STATE", "LIVED", "DELETED", "BY", "WHY", "RETURNS", "EXPIRES"];

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    pub claim: String,
    pub volume: String,
    size: String,
    pub state: Phase,
    kept_by: Option<String>,
    pub kept_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    reason: String,
    bytes: u64,
    storage_class: String,
    /// Its claim's.
    labels: StringMap,
    /// How long the disk had existed when it was deleted.
    age_seconds: Option<u64>,
    /// Whether it would come back by itself with its claim. None if that is not known, or makes no sense in its state.
    returns: Option<bool>,
    stays_because: Option<String>,
    #[serde(skip)]
    record: Option<Record>,
    #[serde(skip)]
    claim_uid: String,
    #[serde(skip)]
    pub listed: Volume,
}

impl Row {
    pub fn of(volume: Volume) -> Option<Self> {
        let (stored, claim_ref) = (Stored::on(&volume), volume.spec.claim_ref.clone().unwrap_or_default());
        let mut row = Self {
            volume: volume.metadata.name.clone(),
            size: volume.spec.capacity.storage.clone(),
            bytes: volume.bytes(),
            storage_class: volume.spec.storage_class_name.clone(),
            listed: volume,
            ..Self::default()
        };
        (row.namespace, row.claim, row.claim_uid) = (claim_ref.namespace, claim_ref.name, claim_ref.uid);
        let entry = match stored {
            Stored::Entry(entry) => entry,
            Stored::Damaged(error) => return Some(Self { reason: format!("its record {error}"), ..row }),
            Stored::Nothing | Stored::Copy(_) => return None,
        };
        (row.state, row.expires_at, row.age_seconds) = (entry.phase(), entry.expires_at(), Some(entry.age().as_secs()));
        let Record { claim, kept_by, kept_at, reason, .. } = entry.record.clone();
        (row.namespace, row.claim, row.claim_uid, row.labels) = (claim.namespace, claim.name, claim.uid, claim.labels);
        Some(Self { kept_by: Some(kept_by), kept_at: Some(kept_at), reason, record: Some(entry.record), ..row })
    }

    /// Whether the object is its volume, or the claim that it was kept for, by its last name or its first.
    pub fn is_named_by(&self, object: &Ref) -> bool {
        let first = || self.record.as_ref()?.claim.original().map(|claim| claim.to_ref());
        *object == self.listed.to_ref()
            || *object == Kind::Claim.named(&self.namespace, &self.claim)
            || first().as_ref() == Some(object)
    }

    pub fn expires(&self) -> bool {
        matches!(self.state, Phase::Ahead | Phase::Bound | Phase::Kept | Phase::Held)
    }

    fn cells(&self, now: Timestamp) -> [String; 11] {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let by = or_dash(
            self.kept_by.as_ref().map(|user| clip(user.trim_start_matches("system:serviceaccount:"), 40).into()),
        );
        let lived = or_dash(self.age_seconds.map(Duration::from_secs).map(show_age));
        let is_known = self.state != Phase::Ahead && self.listed.held_since.is_none();
        let deleted = or_dash(self.kept_at.filter(|_| is_known).map(|at| format!("{} ago", show_age(until(now, at)))));
        let retention = show_duration(self.record.as_ref().map(Record::retention).unwrap_or_default());
        let expiry = match (self.expires_at, self.state) {
            (Some(at), _) if now < at => format!("in {}", show_age(until(at, now))),
            (Some(_), _) => "due".into(),
            (_, Phase::Ahead | Phase::Bound | Phase::Kept) => format!("{retention} after release"),
            (_, Phase::Held) => format!("{retention} after Holdfast is back"),
            (_, Phase::Restoring) => "-".into(),
            _ => "never".into(),
        };
        let [namespace, claim, volume, size] =
            [&self.namespace, &self.claim, &self.volume, &self.size].map(String::clone);
        let why = or_dash(self.record.as_ref().map(why));
        let returns = or_dash(self.returns.map(|returns| if returns { "yes" } else { "no" }.into()));
        [namespace, claim, volume, size, self.state.to_string(), lived, deleted, by, why, returns, expiry]
    }

    pub fn describe(&self) -> String {
        let Self { volume, size, namespace, claim, .. } = self;
        let kept = self
            .kept_by
            .as_ref()
            .zip(self.kept_at)
            .map(|(by, at)| format!(", kept by {} at {}", clip(by, 48), show_time(at)));
        format!("volume {volume} ({size}) of claim {namespace}/{claim}{}", kept.unwrap_or_default())
    }

    /// Reads the volume again, and refuses if it is no longer what the user saw.
    pub async fn read_again(&self, reader: &Reader) -> Result<Volume, Error> {
        let now = reader.volume_maybe_held(&self.volume).await?.and_then(Self::of);
        // If the claim has been deleted since the plan showed it as live, a purge would now destroy its disk, which the
        // user did not agree to.
        let is_same =
            |now: &Self| now.claim_uid == self.claim_uid && (self.state != Phase::Ahead || now.state == Phase::Ahead);
        now.filter(is_same).map(|now| now.listed).ok_or_else(|| self.has_changed())
    }

    pub fn has_changed(&self) -> Error {
        Refusal::Changed(self.listed.to_ref()).into()
    }
}

/// Works out which of the disks would come back by themselves.
pub async fn find_returns(reader: &Reader, config: &Config, rows: &mut [Row]) -> Result<(), Error> {
    let context = Context::at(config, reader.cluster.now());
    let is_waiting =
        |entry: &Entry| matches!(entry.phase(), Phase::Bound | Phase::Kept | Phase::Held | Phase::Retained);
    let entries: Vec<_> =
        rows.iter().map(|row| Entry::of(&row.listed).filter(is_waiting).map(Entry::abridged)).collect();
    let question = |facts: &Facts| {
        let returns = Returns::new(facts, context);
        each(entries.iter().map(|entry| entry.as_ref().map_or(Ok(None), |it| if_readable(returns.after_revert(it)))))
    };
    for (row, answer) in rows.iter_mut().zip(reader.ask_if_allowed(question).await?) {
        row.returns = answer.as_ref().map(Result::is_ok);
        row.stays_because = answer.and_then(Result::err).map(|why| why.to_string());
    }
    Ok(())
}

/// Why its claim went, in a few words.
fn why(record: &Record) -> String {
    match (record.why(), record.how_given_up()) {
        (Reason::Displaced, _) => "displaced by a restore".into(),
        (Reason::Replaced { .. }, _) => "replaced".into(),
        (_, Some(how)) => how.into(),
        (_, None) => clip(&record.reason, 40).into(),
    }
}

pub fn describe_all(rows: &[Row], with_totals: bool, now: Timestamp) -> String {
    let mut totals: BTreeMap<&str, Tally> = BTreeMap::new();
    rows.iter().filter(|_| with_totals).for_each(|row| totals.entry(&row.namespace).or_default().add(row.bytes));
    let line = |(name, tally): (&str, Tally)| {
        format!("\n{name}: {} ({})", counted(tally.count, "volume"), show_bytes(tally.bytes))
    };
    let all = with_totals.then(|| ("In all", totals.values().copied().sum()));
    table(HEADER, rows.iter().map(|row| row.cells(now)))
        + "\n"
        + &totals.into_iter().chain(all).map(line).collect::<String>()
}
