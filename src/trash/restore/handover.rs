//! Chooses the volume for a claim that is being created, and stops that volume's clock.

use futures::{StreamExt, stream};

use super::AT_ONCE;
use crate::model::{Entry, Volume};
use crate::policy::Facts;
use crate::policy::restore::automatic::{self, NewClaim};
use crate::policy::restore::handover;
use crate::policy::trash::lifecycle::Event;
use crate::trash::{Error, Trash};

const ATTEMPTS: usize = 4;

impl Trash<'_> {
    /// Chooses the kept volume that a new claim is to name. From here on that volume can neither expire nor be purged,
    /// so the claim never names a volume that has gone. A dry run writes nothing.
    pub async fn hand_over(self, claim: NewClaim<'_>, dry_run: bool) -> Result<Option<Entry>, Error> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            match self.try_to_hand_over(claim, dry_run).await {
                Err(Error::Cluster(error)) if error.is_stale() && attempts.next().is_some() => {}
                result => return result,
            }
        }
    }

    async fn try_to_hand_over(self, claim: NewClaim<'_>, dry_run: bool) -> Result<Option<Entry>, Error> {
        let (Some(server), reader, facts) = (self.server(), self.reader, &mut Facts::default()) else {
            return Ok(None);
        };
        let (volumes, context) = (server.volumes_for(reader, claim.object).await?, self.context(None));
        if let Some(awaited) =
            reader.answer(facts, |facts| handover::awaited_by(facts, claim, &volumes, context)).await?
        {
            if !dry_run {
                self.note_hand_over(&awaited).await?;
            }
            return Ok(Some(awaited));
        }
        let last = reader.answer(facts, |facts| automatic::last_disk(facts, claim, &volumes, self.config)).await?;
        let Some(own) = last else { return Ok(None) };
        let mut siblings = Vec::new();
        if automatic::may_have_siblings(&own.record) {
            server.cap.note_version(&own.volume.metadata);
            let see = |other: Entry| siblings.extend(automatic::is_sibling(&own.record, &other).then_some(other));
            server.cap.visit(&reader.cluster, &claim.object.namespace, see).await?;
        }
        let begun = reader.answer(facts, |facts| automatic::begin(facts, claim, &own, &siblings, context)).await?;
        let Some([first, others @ ..]) = begun.as_deref() else { return Ok(None) };
        if !dry_run {
            let stopped = self.apply(&first.volume, Event::StopClock(&first.record)).await?;
            if !self.stop_siblings(others, stopped).await {
                return Ok(None);
            }
        }
        Ok(Some(own))
    }

    /// Writes to a volume that was waiting already. A withdrawal that was decided before this review then fails with a
    /// conflict, and a later one waits for the claim.
    async fn note_hand_over(self, awaited: &Entry) -> Result<(), Error> {
        match self.apply(&awaited.volume, Event::StopClock(&awaited.record)).await {
            // Otherwise the claim would be sure to get an empty disk.
            Err(Error::Cluster(error)) if !error.is_stale() => tracing::warn!("{error}; handing it over anyway"),
            result => drop(result?),
        }
        Ok(())
    }

    /// Stops the clocks of the other replicas' disks, as far as there is time. The rest are stopped when their own
    /// claims are reviewed.
    ///
    /// If one of them has just left the trash, none may come back. This then calls them all off, `first` included, and
    /// returns false.
    async fn stop_siblings(self, siblings: &[Entry], first: Volume) -> bool {
        let hurried = Trash { reader: &self.reader.with(self.reader.cluster.with_half_the_time()), ..self };
        let writes: Vec<_> = siblings.iter().map(|sibling| hurried.stop_sibling(sibling)).collect();
        let results: Vec<Result<Volume, Error>> = stream::iter(writes).buffer_unordered(AT_ONCE).collect().await;
        if !results.iter().any(|result| matches!(result, Err(Error::Refused(_)))) {
            return true;
        }
        for volume in results.into_iter().flatten().chain([first]) {
            let withdrawn = self.apply_afresh(&volume, Event::Withdraw(self.authority())).await;
            withdrawn.inspect_err(|error| tracing::warn!("{error}")).ok();
        }
        false
    }

    async fn stop_sibling(self, sibling: &Entry) -> Result<Volume, Error> {
        let mut entry = sibling.clone();
        loop {
            match self.apply(&entry.volume, Event::StopClock(&entry.record)).await {
                Err(Error::Cluster(error)) if error.is_stale() => {}
                result => return result,
            }
            let (object, name) = (entry.volume.to_ref(), &sibling.volume.metadata.name);
            let again = self.reader.volume(name).await?;
            // Another review may have begun its restore, and that may even be finished.
            let is_live = |volume: &Volume| {
                volume.spec.claim_ref.as_ref().is_some_and(|claim_ref| claim_ref.uid != sibling.record.claim.uid)
            };
            entry = match (again.as_ref().and_then(Entry::of), again) {
                (Some(again), _) if again.is_restoring() => return Ok(again.volume),
                (Some(mut again), _) => {
                    again.record.restore.clone_from(&sibling.record.restore);
                    again
                }
                (None, Some(volume)) if is_live(&volume) => return Ok(volume),
                (None, _) => return Err(format!("{object} has left the trash").into()),
            };
        }
    }
}
