//! Objects that the API server accepts, and that a client may choke on.

use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Setup, eventually, items, json};

use crate::cluster;

#[test]
fn a_claim_template_from_the_end_of_time_stops_nothing() {
    let ns = cluster().namespace();
    let template = with(claim("data", "immediate"), json!({"metadata": {"creationTimestamp": "9999-12-31T23:59:59Z"}}));
    ns.run(&with(statefulset("db", 1, ""), json!({"spec": {"volumeClaimTemplates": [template]}})));
    ns.delete("pvc/data-db-0").refused_by("claim-needed");
    assert_eq!(ns.holdfast("status -o json").ok().json()["claims"][0]["usedBy"], json!(["statefulset/db"]));
    ns.holdfast("scan").ok();

    // Only the watch on StatefulSets tells the server of this label.
    let other = cluster().namespace();
    let volume = other.running_db(1);
    other.label("sts/db", "holdfast.dev/protect", "true");
    eventually("it to be kept ahead", || other.is_kept(&volume));
}

#[test]
fn a_resource_that_cannot_be_decoded_is_named_and_no_claim_beside_it_is_taken_for_unused() {
    let cluster = Cluster::bare(Setup::default());
    let (ns, other) = (cluster.namespace(), cluster.namespace());
    let kind = "VirtualMachine.kubevirt.io";
    ns.custom_resource(kind, "plain", json!({}));
    let deep = (0..150).fold(json!(1), |inner, _| json!({"a": inner}));
    let odd =
        json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "metadata": {"name": "odd"}, "spec": deep});
    ns.call("POST", &ns.custom_path(kind), &odd).ok();
    cluster.install(json!({}));
    ns.bound_claim("data");
    other.bound_claim("data");

    let status = ns.holdfast("status -A -o json").ok().json();
    assert_eq!(items(&status["claims"]).len(), 2);
    assert_eq!(status["undecodable"], json!([format!("virtualmachine.kubevirt.io/odd -n {}", ns.name)]));
    assert!(ns.delete("pvc/data").refused_by("unchecked").contains("odd"));
    assert!(cluster.server().metric("api_errors_total", &["undecodable"]) >= 1.0);

    let resource = format!("{}/odd", ns.custom_path(kind));
    ns.label(&resource, "holdfast.dev/protect", "true");
    ns.approve("pvc/data");
    assert!(ns.delete("pvc/data").refused_by("unchecked").contains("no approval counts while VirtualMachine odd"));
    ns.label(&resource, "holdfast.dev/protect", json!(null));
    ns.give_up("data");
    other.delete("pvc/data").ok();
}
