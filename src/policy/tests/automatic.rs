//! When a new claim gets its old disk by itself.

use holdfast_support::manifests::{claim, pinned_to, with};
use serde_json::{Value, from_value, json};

use super::objects::*;
use crate::model::record::LostWith;
use crate::model::{Entry, OwnerRef, Reason, ReclaimPolicy, Record, User, keys};
use crate::policy::restore::automatic::{self, NewClaim};
use crate::policy::trash::lifecycle::Context;

const FLUX: &str = "system:serviceaccount:flux-system:kustomize-controller";

/// A disk that was an hour old when Flux pruned its claim.
fn pruned(adjust: impl FnOnce(&mut Record)) -> Objects {
    let by_flux = |record: &mut Record| {
        (record.kept_by, record.released_at) = (FLUX.into(), Some(NOW));
        adjust(record);
    };
    Objects::unused_claim().keep(by_flux).release()
}

/// How many restores begin when the claim is created with this patch to its spec.
fn begun(objects: &Objects, spec: Value, yaml: &str, siblings: &[Entry]) -> usize {
    let (config, spec) = (config(yaml), from_value(with(claim("", "fast")["spec"].take(), spec)).unwrap());
    let claim = NewClaim { object: &object(CLAIM), spec: &spec, by: &User::named(FLUX) };
    let context = Context { config: &config, now: NOW, sharing: None, up_since: None };
    objects.answer(|facts| {
        let Some(own) = automatic::last_disk(facts, claim, &["disk".into()], &config)? else { return Ok(0) };
        let siblings: Vec<Entry> =
            siblings.iter().filter(|it| automatic::is_sibling(&own.record, it)).cloned().collect();
        Ok(automatic::begin(facts, claim, &own, &siblings, context)?.map_or(0, |begun| begun.len()))
    })
}

#[test]
fn by_the_deletion_and_the_setting() {
    let cluster = json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "pg", "controller": true});
    let cluster: OwnerRef = from_value(cluster).unwrap();
    let usual = || pruned(|_| {});
    let young = usual().patch(VOLUME, json!({"metadata": {"creationTimestamp": seconds(-60)}}));
    let on_dead_node = usual().spec(VOLUME, json!({"nodeAffinity": pinned_to("kubernetes.io/hostname", "gone")}));
    // With `deployers`, and with `always`.
    for (case, objects, expected) in [
        ("a deployer's", usual(), [1, 1]),
        ("a person's", pruned(|record| record.kept_by = "developer".into()), [0, 1]),
        ("a failed first install", young, [0, 1]),
        ("Retain to begin with", pruned(|record| record.policy = ReclaimPolicy::Retain), [0, 1]),
        ("labelled off", usual().label(NAMESPACE, "auto-restore", "off"), [0, 0]),
        ("in audit mode", usual().label(NAMESPACE, "mode", "audit"), [0, 0]),
        ("in off mode", usual().label(NAMESPACE, "mode", "off"), [0, 0]),
        ("in warn mode", usual().label(NAMESPACE, "mode", "warn"), [1, 1]),
        ("another owner's", pruned(|record| record.namespace_uid = Some("earlier".into())), [0, 0]),
        ("given up", pruned(|record| record.given_up = Some("approval".into())), [0, 0]),
        ("displaced", pruned(|record| *record = record.clone().because(Reason::Displaced)), [0, 0]),
        ("expired", pruned(|record| record.released_at = Some(seconds(-3600))), [0, 0]),
        ("its volume is terminating", usual().terminate(VOLUME), [0, 0]),
        ("on a dead node", on_dead_node, [0, 0]),
        ("its operator would write over it", pruned(|record| record.claim.owners = vec![cluster]), [0, 0]),
    ] {
        let found = ["", "trash: {autoRestore: always}"].map(|yaml| begun(&objects, json!({}), yaml, &[]));
        assert_eq!(found, expected, "{case}");
    }
    assert_eq!(
        ["trash: {autoRestore: off}", "deployers: []"].map(|yaml| begun(&usual(), json!({}), yaml, &[])),
        [0, 0]
    );
}

#[test]
fn by_what_the_claim_asks_for() {
    for spec in [
        json!({"volumeName": "other"}),
        json!({"selector": {"matchLabels": {"tier": "gold"}}}),
        json!({"dataSource": {"kind": "VolumeSnapshot"}}),
        json!({"dataSourceRef": {"kind": "VolumeSnapshot"}}),
        json!({"storageClassName": "slow"}),
        json!({"resources": {"requests": {"storage": "2Gi"}}}),
        json!({"resources": {"requests": {"storage": "1Mi"}}}),
        json!({"accessModes": ["ReadWriteMany"]}),
        json!({"volumeMode": "Block"}),
    ] {
        assert_eq!(begun(&pruned(|_| {}), spec.clone(), "", &[]), 0, "{spec}");
    }
}

#[test]
fn replicas_that_were_lost_together_all_come_back_or_none_does() {
    let of_two = || pruned(|record| record.lost_with = Some(LostWith { set: "db".into(), claims: 2 }));
    let sibling = |adjust: fn(&mut Entry)| {
        let mut entry = Entry::of(&of_two().get(VOLUME)).unwrap();
        (entry.record.claim.name, entry.volume.metadata.name) = ("data-db-1".into(), "disk-1".into());
        adjust(&mut entry);
        vec![entry]
    };
    let second = |volume: &str, annotations: Value| {
        let manifest =
            with(claim("", "fast"), json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": volume}}));
        of_two().add("pvc/data-db-1", manifest)
    };
    for (case, objects, siblings, expected) in [
        ("both", of_two(), sibling(|_| {}), 2),
        ("one is young", of_two(), sibling(|it| it.volume.metadata.creation_timestamp = Some(NOW)), 2),
        ("one has gone", of_two(), Vec::new(), 0),
        ("one has expired", of_two(), sibling(|it| it.record.retention_seconds = 0), 0),
        ("one does not fit", of_two(), sibling(|it| it.volume.spec.storage_class_name = "slow".into()), 0),
        ("one was missed", second("empty", json!({"team": "db"})), sibling(|_| {}), 0),
        ("one is back already", second("disk-1", json!({keys::UNDID: NOW})), Vec::new(), 1),
    ] {
        assert_eq!(begun(&objects, json!({}), "", &siblings), expected, "{case}");
    }
}
