//! Where a team's restore differs: it asks for the writes to volumes, and sees only those that have a KeptVolume.

use std::time::{Duration, Instant};

use super::{Plan, operators, pinned_pod};
use crate::model::entry::State;
use crate::model::kept_volume::Ask;
use crate::model::{Claim, Kind, keys};
use crate::trash::{Error, Progress, Source, Trash};

/// The server makes a deleted KeptVolume again well within this.
const SHOWN_WITHIN: Duration = Duration::from_secs(20);

impl Plan {
    /// Asks for the restore, and waits for the reservation. None once the team's own steps can go on.
    pub(super) async fn ask_server(
        &mut self,
        trash: Trash<'_>,
        source: &Source,
        occupant: Option<&Claim>,
    ) -> Result<Option<Progress>, Error> {
        let (Source { volume, record, .. }, target) = (source, &self.target);
        self.unseen_since = None;
        let is_reserved = matches!(source.state(), State::Reserved | State::Returned);
        if !is_reserved && occupant.is_none() && operators::needs_claim_first(trash, record, target) {
            return Ok(None);
        }
        let ask = Ask { restore_as: Some(target.name.clone()), purge: false };
        let view = Kind::KeptVolume.named(&target.namespace, &self.volume);
        let asked = self.asking.ask(&trash.reader.cluster, &view, &ask).await?;
        Ok(asked
            .or_else(|| (!is_reserved).then(|| Progress::Waiting(format!("Holdfast to reserve {}", volume.to_ref())))))
    }

    /// The volume has no KeptVolume, which is how a restore ends, unless someone has deleted that.
    pub(super) async fn out_of_sight(&mut self, trash: Trash<'_>) -> Result<Progress, Error> {
        let claim: Option<Claim> = trash.reader.cluster.get(&self.target).await?;
        let is_restored = |claim: &Claim| {
            claim.is_bound()
                && claim.volume() == Some(&self.volume)
                && claim.metadata.annotation(keys::RESTORED_AT).is_some()
        };
        if claim.is_some_and(|claim| is_restored(&claim) && !claim.metadata.is_terminating()) {
            return match &self.pinned_pod {
                Some(pod) => Ok(pinned_pod::let_go(trash, pod).await?.unwrap_or(Progress::Finished)),
                None => Ok(Progress::Finished),
            };
        }
        match self.unseen_since.get_or_insert_with(Instant::now).elapsed() < SHOWN_WITHIN {
            true => Ok(Progress::Waiting(format!("Holdfast to show volume {}", self.volume))),
            false => Err(Error::Refused(format!(
                "volume {} is no longer shown in this namespace; ask a cluster's administrator",
                self.volume
            ))),
        }
    }
}
