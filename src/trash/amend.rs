//! The requests that change only a disk's record: more time, and a dismissal.

use std::time::Duration;

use super::{Error, Refusal, Trash};
use crate::model::kept_volume::Ask;
use crate::model::units::{self, until};
use crate::model::{Entry, Volume};
use crate::policy::trash::lifecycle::Event;

/// An extension that falls short by less than this only took a moment to write.
const MOMENTS: Duration = Duration::from_secs(5);

impl Trash<'_> {
    /// Gives a disk the time that is asked for, or else dismisses it. Returns what has come of that.
    pub async fn amend(self, volume: &Volume, ask: &Ask) -> Result<String, Error> {
        let Some(text) = &ask.keep_for else {
            self.apply(volume, Event::Dismiss).await?;
            return Ok("it is dismissed, and stays in the trash until its time is over".into());
        };
        let duration = units::duration(text).map_err(Refusal::Answered)?;
        let extended = self.apply(volume, Event::Extend(duration, self.authority())).await?;
        let entry = Entry::of(&extended).ok_or_else(|| Refusal::Changed(volume.to_ref()))?;
        let left = entry.expires_at().map_or(entry.record.retention(), |at| until(at, self.reader.cluster.now()));
        let limit = "; that is the namespace's retention, and an administrator can give more";
        Ok(format!("it is kept {}{}", entry.term(), if left + MOMENTS < duration { limit } else { "" }))
    }
}
