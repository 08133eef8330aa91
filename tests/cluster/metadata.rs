//! The metadata that a restored claim comes back with, and whom it belongs to.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, Value, json, text};

use crate::accidents::auto;

fn bound(ns: &Namespace, name: &str, metadata: Value) -> String {
    ns.create(&with(claim(name, "immediate"), json!({"metadata": metadata}))).ok();
    ns.volume_of(name)
}

pub fn lose(ns: &Namespace, name: &str, metadata: Value) -> String {
    let volume = bound(ns, name, metadata);
    ns.delete(&format!("pvc/{name}")).ok();
    ns.assert_in_trash(&volume);
    volume
}

#[test]
fn long_annotations_come_back_as_far_as_a_record_has_room() {
    let ns = auto().namespace();
    let (long, too_long) = ("x".repeat(10_000), "x".repeat(200_000));
    lose(&ns, "data", json!({"annotations": {"a-long": long, "b-too-long": too_long, "c-short": "x"}}));
    ns.holdfast("restore pvc/data --yes").ok();
    let restored = ns.get("pvc/data")["metadata"]["annotations"].take();
    assert_eq!(json!([restored["a-long"], restored["b-too-long"], restored["c-short"]]), json!([long, null, "x"]));
}

#[test]
fn a_copy_has_no_label_that_its_operator_would_select() {
    let ns = auto().namespace();
    let labels = json!({"labels": {"strimzi.io/cluster": "events", "holdfast.dev/trash": "all"}});
    let volume = lose(&ns, "data", labels.clone());
    bound(&ns, "data", labels);
    ns.holdfast(&format!("restore pv/{volume} --as copy --yes")).ok();
    let metadata = ns.get("pvc/copy")["metadata"].take();
    assert_eq!(metadata["labels"], json!({"holdfast.dev/trash": "all"}));
    assert!(text(&metadata["annotations"]["holdfast.dev/original"]).contains(r#""strimzi.io/cluster":"events""#));
}

#[test]
fn a_claim_that_takes_anothers_place_belongs_to_its_manager() {
    let ns = auto().namespace();
    let helm = |release: &str| json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": release}});
    let kapp = |app: &str| json!({"labels": {"kapp.k14s.io/app": app}});
    for (name, old, new) in
        [("kapp", kapp("1"), kapp("2")), ("helm", helm("old"), helm("new")), ("moved", helm("old"), kapp("3"))]
    {
        lose(&ns, name, with(old, json!({"labels": {"tier": "gold"}})));
        bound(&ns, name, new.clone());
        ns.holdfast(&format!("restore pvc/{name} --yes")).ok();
        let (restored, release) = (ns.get(&format!("pvc/{name}"))["metadata"].take(), "meta.helm.sh/release-name");
        assert_eq!(restored["labels"], with(new["labels"].clone(), json!({"tier": "gold"})));
        assert_eq!(restored["annotations"][release], new["annotations"][release]);
    }
}

#[test]
fn a_template_of_another_class_draws_a_note() {
    let ns = auto().namespace();
    lose(&ns, "data-db-0", json!({}));
    ns.run(&statefulset("db", 1, "standard"));
    ns.holdfast("restore pvc/data-db-0 --yes").ok().says(r#"stays a disk of class "immediate""#).says("Left to do:");
}
