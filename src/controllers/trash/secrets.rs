//! Removes the copies of Secrets when their time is over.

use std::time::Duration;

use crate::cluster::{Error, WatchEvent};
use crate::controllers::queue::{Requeue, WorkQueue};
use crate::model::secret::KeptSecret;
use crate::model::units::until;
use crate::model::{Entry, PartialObject, Ref, Volume};
use crate::policy::{Facts, each};
use crate::trash::Replica;
use crate::trash::secrets::Copies;

/// It never returns, unless `trash.secrets` is off.
pub async fn expire_secrets(replica: &Replica) {
    let (cluster, queue) = (&replica.reader.cluster, WorkQueue::<()>::new("secrets", 0.5));
    let copies = Copies { cluster, home: cluster.default_namespace() };
    let on_copy = |event: WatchEvent<PartialObject>| match event
        .object()
        .and_then(|(copy, exists)| Some((KeptSecret::of(&copy.metadata)?, exists)))
    {
        Some((kept, true)) => {
            queue.track(&kept.copy, |()| Some(Requeue::At(until(kept.record.expires_at, cluster.now()))))
        }
        Some((kept, false)) => queue.forget(&kept.copy),
        None => {}
    };
    if replica.config.trash.secrets {
        tokio::join!(
            cluster.watch_forever(copies.query(""), on_copy),
            queue.run(async |copy, ()| reconcile(replica, copies, copy).await)
        );
    }
}

async fn reconcile(replica: &Replica, copies: Copies<'_>, copy: &Ref) -> Result<Requeue, Error> {
    let kept = copies.cluster.get::<PartialObject>(copy).await?.and_then(|copy| KeptSecret::of(&copy.metadata));
    let Some(kept) = kept else { return Ok(Requeue::Never) };
    let left = until(kept.record.expires_at, replica.now());
    if !left.is_zero() {
        return Ok(Requeue::At(left));
    }
    // A disk needs it for as long as it can be restored, and its deletion Secret until it is destroyed.
    let needs_it = |volume: &Volume| {
        Entry::of(volume).is_some_and(|entry| entry.is_in_trash())
            || (volume.is_released()
                && volume.spec.policy.destroys()
                && volume.deletion_secret() == Some(kept.original()))
    };
    let question =
        |facts: &Facts| each(kept.record.disks.values().map(|name| Ok(facts.volume(name)?.is_some_and(needs_it))));
    if replica.reader.ask(question).await?.contains(&true) {
        let after = replica.config.trash.retention.min(Duration::from_mins(10));
        return Ok(Requeue::Routine { after, reads: 1 + kept.record.disks.len() });
    }
    copies.remove(&kept).await.map(|()| Requeue::Never)
}
