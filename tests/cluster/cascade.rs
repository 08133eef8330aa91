//! `cascade`.

use holdfast_support::api::Reply;
use holdfast_support::manifests::*;
use holdfast_support::{Namespace, json};

use crate::{cluster, stable};

/// As dry runs, each of which takes replica 0 or replica 2 of three.
pub fn every_way_to_shrink(ns: &Namespace) -> [Reply; 5] {
    [
        ns.scale("sts/db?dryRun=All", 2),
        ns.scale("sts/db/scale?dryRun=All", 2),
        ns.scale("sts/db/scale?dryRun=All", 0),
        ns.patch("sts/db?dryRun=All", json!({"spec": {"ordinals": {"start": 1}}})),
        ns.delete_dry("sts/db"),
    ]
}

#[test]
fn a_namespace_deletion_names_the_volumes_that_it_destroys() {
    let ns = cluster().namespace();
    ns.create(&claim("safe", "retained")).ok();
    ns.create(&claim("empty", "none")).ok();
    ns.volume_of("safe");
    ns.delete_dry(&ns.object()).passes_quietly();
    ns.running_db(2);
    insta::assert_snapshot!(stable(&ns.delete(&ns.object()).warns("cascade")));
}

#[test]
fn every_way_to_lose_a_replica_names_its_claim() {
    let ns = cluster().namespace();
    ns.run(&disposable_set("db", 3, "immediate"));
    let volumes = [0, 1, 2].map(|ordinal| ns.volume_of(&format!("data-db-{ordinal}")));
    ns.patch(&format!("pv/{}", volumes[1]), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})).ok();
    let named = every_way_to_shrink(&ns).map(|reply| {
        let warnings = reply.warns("cascade");
        (0..3).filter(|ordinal| warnings.contains(&format!("data-db-{ordinal}"))).collect::<Vec<_>>()
    });
    assert_eq!(named, [vec![2], vec![2], vec![0, 2], vec![0], vec![0, 2]]);
    ns.kubectl("scale sts/db --replicas=2")
        .ok()
        .says("[cascade] this moves 1 volume (1Gi) of StatefulSet db to the trash");
    ns.delete("sts/db?propagationPolicy=Orphan").passes_quietly();
}

#[test]
fn a_set_that_keeps_its_claims_shrinks_in_silence() {
    let ns = cluster().namespace();
    ns.running_db(3);
    ns.label("pvc/data-db-2", "holdfast.dev/protect", "true");
    every_way_to_shrink(&ns).into_iter().for_each(|reply| drop(reply.passes_quietly()));
}
