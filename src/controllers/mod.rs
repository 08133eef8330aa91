//! The server's controllers. A watch only says which objects may need work. Each of those is then reconciled on live
//! reads, and again on a timer until nothing is left to do. So a missed event delays nothing for long, and any number
//! of replicas can run them.
//!
//! The queues' resyncs add up to under five reads a second, however much there is that cannot be repaired. Teams'
//! requests that are waiting take up to twenty more.

mod mirrors;
mod queue;
mod repair;
mod teams;
mod trash;

use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use self::mirrors::{ClaimSummary, Labelled, Mirrors, NamespaceSummary};
use self::repair::{Sets, Sweeper, Terminating, Unbound};
use self::teams::Teams;
use self::trash::{Covers, Notices, Secrets, Upkeep};
use crate::cluster::{Change, Mirror};
use crate::facts::VolumeSummary;
use crate::model::{Claim, Kind, PartialObject, Volume, Workload};
use crate::trash::Server;

const SOON: Duration = Duration::from_secs(1);

/// Runs every controller, and hands each the watch events that it needs. It never returns.
pub async fn run(server: &Server) {
    let (Server { reader, config, .. }, mirrors) = (server, &Mirrors::new(server.reader.kinds()));
    let (sets, unbound, sweeper) = (Sets::new(server), Unbound::new(server), Sweeper::new(server));
    let upkeep = Upkeep::new(server, &sweeper);
    let (covers, notices, secrets) =
        (Covers::new(&upkeep, mirrors), Notices::new(server, mirrors), Secrets::new(server));
    let (terminating, teams) = (Terminating::new(server), Teams::new(server, mirrors));

    let on_set = |change: Change<Workload, Labelled>| {
        covers.on_workload(&change);
        sets.on_set(&change.object, change.now);
    };
    let on_claim = |change: Change<Claim, ClaimSummary>| {
        covers.on_claim(&change);
        notices.on_claim(&change);
        upkeep.on_claim(&change.object);
        teams.on_claim(&change.object);
        unbound.on_claim(&change.object, change.now);
        let namespace = Kind::Namespace.global(&change.object.namespace);
        if change.now.is_none() && terminating.is_slow(&change.object) && mirrors.namespaces.get(&namespace).is_some() {
            sets.on_slow_claim_gone(&namespace);
        }
        terminating.on_claim(&change.object, change.now);
        match change.now {
            Some(claim) => secrets.on_claim(claim),
            None => sets.on_claim_gone(&change.object),
        }
    };
    let on_volume = |change: Change<Volume, VolumeSummary>| {
        teams.on_volume(&change);
        secrets.on_volume(&change);
        covers.compare(&change.object, change.is_listed);
        upkeep.on_volume(&change.object, change.now);
        notices.on_volume(&change.object, change.now);
        if let Some(volume) = change.now {
            sweeper.on_volume(volume);
        }
    };
    let on_node = |change: Change<PartialObject, ()>| {
        unbound.on_node(&change);
        if change.now.is_none() {
            sweeper.wanted.notify_one();
        }
    };
    let on_namespace = |change: Change<PartialObject, NamespaceSummary>| {
        covers.on_namespace(&change);
        teams.on_namespace(&change.object);
        upkeep.on_namespace(&change.object);
    };
    let cluster = &reader.cluster;
    let follow_labelled = async |mirror: &Mirror<Labelled>| {
        let summarize = |workload: &PartialObject| Labelled::of(mirror.kind(), &workload.metadata);
        cluster.follow(mirror, summarize, |change| covers.on_workload(&change)).await
    };
    tokio::join!(
        join_all(mirrors.workloads.iter().map(follow_labelled)),
        cluster.follow(&mirrors.sets, |set: &Workload| Labelled::of(Kind::StatefulSet, set.as_ref()), on_set),
        cluster.follow(&reader.volumes, |volume| Some(VolumeSummary::of(volume)), on_volume),
        cluster.follow(&unbound.nodes, |_| Some(()), on_node),
        cluster.follow(&mirrors.namespaces, NamespaceSummary::of, on_namespace),
        async {
            // What a claim calls for depends on its namespace's labels, and on whether its node exists.
            mirrors.namespaces.listed().await;
            timeout(30 * SOON, unbound.nodes.listed()).await.ok();
            cluster.follow(&mirrors.claims, |claim| mirrors.summarize(claim, config, server.now()), on_claim).await
        },
        async {
            tokio::join!(
                sets.run(),
                unbound.run(),
                terminating.run(),
                sweeper.run(|volume, claim| notices.on_successor(volume, claim))
            )
        },
        async { tokio::join!(upkeep.run(), covers.run(), notices.run(), secrets.run()) },
        teams.run(),
    );
}
