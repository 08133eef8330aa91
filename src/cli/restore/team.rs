//! What comes before a team's restore: the volumes in question must have KeptVolumes.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::cli::Result;
use crate::cli::confirmation::Confirmation;
use crate::cli::output::note;
use crate::cluster::Query;
use crate::model::units::{after, until};
use crate::model::{Claim, Kind, Meta, Ref, keys};
use crate::policy::trash::Occasion;
use crate::trash::{Error, Progress, Sources, Trash};

/// How long after a deletion its KeptVolume usually takes at most.
const SHOWN_WITHIN: Duration = Duration::from_secs(5);
/// A claim younger than this may be the empty replacement of one whose KeptVolume is late. It is worth a longer wait,
/// since "nothing to restore" would send its team away while the disk's time runs out.
const YOUNG_CLAIM: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A namespace's KeptVolumes count as complete once no new one has come for this long.
const QUIET_FOR: Duration = Duration::from_secs(1);

/// Has the server keep the volumes of those terminating claims that it has not kept, and gives it a moment to show a
/// deletion that has only just happened. With nothing `named`, it is about the whole namespace.
pub async fn wait_for_views(trash: Trash<'_>, namespace: &str, named: &[Ref], confirmation: &Confirmation) -> Result {
    let cluster = &trash.reader.cluster;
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
            trash.keep_disk(&claim, Occasion::Restore, "rescued by restore").await
        };
        confirmation.drive(keep).await?;
    }
    match named {
        [] => wait_until_quiet(trash, namespace).await,
        _ => wait_until_shown(trash, namespace, named, &claims).await,
    }
}

async fn wait_until_quiet(trash: Trash<'_>, namespace: &str) -> Result {
    let (started, mut earlier_count) = (Instant::now(), 0);
    while started.elapsed() < SHOWN_WITHIN {
        let count = Sources::list(trash, &[namespace]).await?.count();
        if count > 0 && count == earlier_count {
            break;
        }
        earlier_count = count;
        sleep(QUIET_FOR).await;
    }
    Ok(())
}

async fn wait_until_shown(trash: Trash<'_>, namespace: &str, named: &[Ref], claims: &[Meta]) -> Result {
    let (started, now) = (Instant::now(), trash.reader.cluster.now());
    let patience = |object: &Ref| match claims.iter().find(|claim| claim.to_ref(Kind::Claim) == *object) {
        None => SHOWN_WITHIN,
        Some(claim) if claim.is_terminating() || claim.annotation(keys::RESTORED_AT).is_some() => Duration::ZERO,
        Some(claim) => {
            claim.creation_timestamp.map_or(Duration::ZERO, |at| until(after(at, YOUNG_CLAIM), now).min(YOUNG_CLAIM))
        }
    };
    let mut has_noted = false;
    loop {
        let shown = Sources::list(trash, &[namespace]).await?;
        let is_awaited = |object: &&Ref| !shown.include(object) && started.elapsed() < patience(object);
        let Some(late) = named.iter().find(is_awaited) else { return Ok(()) };
        if started.elapsed() > SHOWN_WITHIN && !std::mem::replace(&mut has_noted, true) {
            note(&format!("note: {late} was made just now; waiting to see whether an earlier disk of it was kept"));
        }
        sleep(LOOK_EVERY).await;
    }
}
