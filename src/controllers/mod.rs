//! The server's controllers. A watch only says which objects may need work. Each of those is then reconciled on live
//! reads, and again on a timer until nothing is left to do. So a missed event delays nothing for long, and any number
//! of replicas can run them.
//!
//! The queues' resyncs add up to under five reads a second, however much there is that cannot be repaired. Teams'
//! requests that are waiting take up to twenty more.

mod queue;
mod repair;
mod teams;
mod trash;

use std::time::Duration;

use futures::future::join_all;

use self::repair::{Sets, Sweeper, Terminating, Unbound};
use self::teams::{KeepRequests, Views};
use self::trash::{Covers, Notices, Secrets, Upkeep};
use crate::cluster::{Query, WatchEvent};
use crate::model::workload::WorkloadFields;
use crate::model::{Claim, Kind, PartialObject, Volume, keys};
use crate::trash::Server;

const SOON: Duration = Duration::from_secs(1);

/// Runs every controller, and hands each the watch events that it needs. It never returns.
pub async fn run(server: &Server) {
    let (sets, unbound, sweeper) = (Sets::new(server), Unbound::new(server), Sweeper::new(server));
    let upkeep = Upkeep::new(server, &sweeper);
    let (covers, notices, secrets) = (Covers::new(&upkeep), Notices::new(server), Secrets::new(server));
    let (terminating, views, keeps) = (Terminating::new(server), Views::new(server), KeepRequests::new(server));

    let on_set = |event: WatchEvent<WorkloadFields>| {
        let Some((set, exists)) = event.object() else { return };
        let set = set.clone().of_kind(Kind::StatefulSet);
        covers.on_protection(Kind::StatefulSet, &set.metadata, exists);
        covers.on_scope(Kind::StatefulSet, &set.metadata, exists);
        sets.on_set(&set, exists);
    };
    let on_claim = |event: WatchEvent<Claim>| {
        sets.on_claim(&event);
        covers.on_claim(&event);
        let Some((claim, exists)) = event.object() else { return };
        upkeep.on_claim(claim);
        unbound.on_claim(claim, exists);
        notices.on_claim(claim, exists);
        terminating.on_claim(claim, exists);
        views.on_claim(claim);
        keeps.on_claim(claim);
        secrets.on_claim(claim);
    };
    let on_volume = |event: WatchEvent<Volume>| {
        server.reader.index.on_volume(&event);
        matches!(event, WatchEvent::Listing).then(|| server.cap.forget_version());
        views.on_volume(&event);
        upkeep.on_volume(&event);
        covers.on_volume(&event);
        notices.on_volume(&event);
        server.config.trash.secrets.then(|| server.secrets.on_volume(&event));
        secrets.on_volume(&event);
        let WatchEvent::Present(volume) = event else { return };
        sweeper.on_volume(&volume);
    };
    let on_node = |event: WatchEvent<PartialObject>| {
        sweeper.on_node(&event);
        unbound.on_node(event);
    };
    let namespaces_listed = tokio::sync::Notify::new();
    let on_namespace = |event: WatchEvent<PartialObject>| {
        matches!(event, WatchEvent::Listed).then(|| namespaces_listed.notify_one());
        views.on_namespace(&event);
        let Some((PartialObject { metadata }, exists)) = event.object() else { return };
        upkeep.on_namespace(metadata);
        covers.on_namespace(metadata, exists);
    };
    let (cluster, all) = (&server.reader.cluster, |kind: Kind| Query::new(kind, ""));
    let watch_protected = async |kind: &Kind| {
        let on_resource = |event: WatchEvent<PartialObject>| {
            event.object().inspect(|(resource, exists)| covers.on_protection(*kind, &resource.metadata, *exists));
        };
        cluster.watch_forever(all(*kind).labels(format!("{}=true", keys::PROTECT)).metadata_only(), on_resource).await
    };
    let watch_scoped = async |kind: &Kind| {
        let on_workload = |event: WatchEvent<PartialObject>| {
            event.object().inspect(|(workload, exists)| covers.on_scope(*kind, &workload.metadata, *exists));
        };
        cluster.watch_forever(all(*kind).labels(keys::TRASH_SCOPE).metadata_only(), on_workload).await
    };
    tokio::join!(
        join_all([Kind::Deployment, Kind::CronJob].iter().chain(server.reader.kinds()).map(watch_scoped)),
        cluster.watch_forever(all(Kind::StatefulSet), on_set),
        async {
            // A claim's cover is predicted from its namespace's labels.
            namespaces_listed.notified().await;
            cluster.watch_forever(all(Kind::Claim), on_claim).await
        },
        cluster.watch_forever(all(Kind::Volume), on_volume),
        cluster.watch_forever(all(Kind::Node).metadata_only(), on_node),
        cluster.watch_forever(all(Kind::Namespace).metadata_only(), on_namespace),
        cluster.watch_forever(all(Kind::KeptVolume), |event| views.on_view(&event)),
        join_all(server.reader.kinds().iter().map(watch_protected)),
        async {
            tokio::join!(
                sets.run(),
                unbound.run(),
                terminating.run(),
                sweeper.run(|volume, claim| notices.on_successor(volume, claim))
            )
        },
        async { tokio::join!(upkeep.run(), covers.run(), notices.run(), secrets.run()) },
        async { tokio::join!(views.run(), keeps.run()) },
    );
}
