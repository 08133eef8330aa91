//! What comes before a team's restore: the volumes in question must have KeptVolumes.

use std::time::{Duration, Instant};

use crate::cli::Result;
use crate::cli::confirmation::Confirmation;
use crate::cluster::Query;
use crate::model::units::after;
use crate::model::{Claim, Kind, Meta, Ref};
use crate::trash::{Command, Error, Occasion, Progress, Sources};

/// How long after a deletion its KeptVolume may take.
const SHOWN_WITHIN: Duration = Duration::from_secs(5);
/// A namespace's KeptVolumes count as complete once no new one has come for this long.
const QUIET_FOR: Duration = Duration::from_secs(1);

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
    let pick = |claim: Claim| is_meant(&claim).then_some(claim.metadata);
    let claims = cluster.list(&Query::new(Kind::Claim, namespace), pick).await?;
    for claim in claims.iter().filter(|claim| claim.is_terminating() && !confirmation.is_dry_run()) {
        let object = &claim.to_ref(Kind::Claim);
        let keep = async || -> Result<Progress, Error> {
            let Some(claim) = cluster.get::<Claim>(object).await?.filter(|claim| claim.metadata.is_terminating())
            else {
                return Ok(Progress::Finished);
            };
            Ok(command.keep_disk(&claim, Occasion::Restore, "rescued by restore").await?.unwrap_or(Progress::Finished))
        };
        confirmation.drive(keep).await?;
    }
    // A claim that was made just now may be the empty replacement of one whose KeptVolume is still to come.
    let is_settled = |claim: &Meta| {
        claim.is_terminating() || claim.creation_timestamp.is_some_and(|at| after(at, SHOWN_WITHIN) < cluster.now())
    };
    let needs_no_view =
        |object: &Ref| claims.iter().any(|claim| claim.to_ref(Kind::Claim) == *object && is_settled(claim));
    let (started, mut earlier_count) = (Instant::now(), None);
    while started.elapsed() < SHOWN_WITHIN {
        let shown = Sources::list(command, &[namespace]).await?;
        let is_complete = match named {
            [] => earlier_count.replace(shown.count()) == Some(shown.count()),
            _ => named.iter().all(|object| shown.include(object) || needs_no_view(object)),
        };
        if is_complete {
            break;
        }
        tokio::time::sleep(if named.is_empty() { QUIET_FOR } else { SHOWN_WITHIN / 20 }).await;
    }
    Ok(())
}
