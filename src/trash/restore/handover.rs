//! Chooses the volume for a claim that is being created, and stops that volume's clock.

use crate::model::{Claim, Entry, User};
use crate::policy::restore::handover::{self, HandOver};
use crate::policy::trash::lifecycle::Event;
use crate::trash::{Error, Refusal, Trash};

const ATTEMPTS: usize = 4;

impl Trash<'_> {
    /// Chooses the kept volume that a new claim is to name, and writes to that one alone. From here on it can neither
    /// expire nor be purged, so the claim never names a volume that has gone. A dry run writes nothing.
    pub async fn hand_over(self, claim: &Claim, user: &User, dry_run: bool) -> Result<HandOver, Error> {
        for _ in 0..ATTEMPTS {
            let decided = self.reader.ask(|facts| handover::decide(facts, claim, user, self.context(None))).await?;
            let noted = match &decided {
                HandOver::Stale => continue,
                HandOver::Give(entry) if !dry_run => self.note_hand_over(entry).await,
                _ => Ok(()),
            };
            match noted {
                Err(Error::Cluster(error)) if error.is_stale() => {}
                noted => return noted.map(|()| decided),
            }
        }
        Err(Refusal::Changed(claim.to_ref()).into())
    }

    /// Stores the hand-over on the volume. A withdrawal that was decided before this review then fails with a conflict,
    /// and a later one waits for the claim.
    async fn note_hand_over(self, Entry { volume, record, .. }: &Entry) -> Result<(), Error> {
        let was_waiting = Entry::of(volume).is_some_and(|stored| stored.is_restoring());
        match self.apply(volume, Event::RecordRestore(record)).await {
            // Otherwise the claim would be sure to get an empty disk.
            Err(Error::Cluster(error)) if was_waiting && !error.is_stale() => {
                tracing::warn!("{error}; handing it over anyway");
                Ok(())
            }
            result => result.map(drop),
        }
    }
}
