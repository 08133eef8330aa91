//! What comes before a team's restore: the volumes in question must have KeptVolumes.

use std::time::{Duration, Instant};

use crate::cli::Result;
use crate::cli::confirmation::Confirmation;
use crate::cluster::Query;
use crate::model::{Claim, Kind, Ref};
use crate::trash::{Command, Error, Occasion, Progress, Sources};

/// How long after a deletion its KeptVolume may take.
const SHOWN_WITHIN: Duration = Duration::from_secs(5);

/// Has the server keep the volumes of those terminating claims that it has not kept, and gives it a moment to show a
/// deletion that has only just happened. With nothing `named`, it is about the whole namespace.
pub async fn wait_for_views(
    command: Command<'_>,
    namespace: &str,
    named: &[Ref],
    confirmation: &Confirmation,
) -> Result<()> {
    let cluster = &command.reader.cluster;
    let is_meant = |claim: &Claim| {
        named.is_empty()
            || named.contains(&claim.to_ref())
            || named.contains(&Kind::Volume.global(&claim.spec.volume_name))
    };
    let pick = |claim: Claim| is_meant(&claim).then(|| (claim.to_ref(), claim.metadata.is_terminating()));
    let claims = cluster.list(&Query::new(Kind::Claim, namespace), pick).await?;
    for (object, _) in claims.iter().filter(|(_, is_terminating)| *is_terminating && !confirmation.is_dry_run()) {
        let keep = async || -> Result<Progress, Error> {
            let Some(claim) = cluster.get::<Claim>(object).await?.filter(|claim| claim.metadata.is_terminating())
            else {
                return Ok(Progress::Finished);
            };
            Ok(command.keep_disk(&claim, Occasion::Restore, "rescued by restore").await?.unwrap_or(Progress::Finished))
        };
        confirmation.drive(keep).await?;
    }
    let started = Instant::now();
    while started.elapsed() < SHOWN_WITHIN {
        let shown = Sources::list(command, &[namespace]).await?;
        if named.iter().all(|object| shown.include(object) || claims.iter().any(|(claim, _)| claim == object)) {
            break;
        }
        tokio::time::sleep(SHOWN_WITHIN / 20).await;
    }
    Ok(())
}
