//! `holdfast scan`, and the same hazards as the server reports them.

use holdfast_support::manifests::*;
use holdfast_support::stranding::{Stranding, on_a_deleted_node};
use holdfast_support::{Cluster, Setup, eventually, items, json, text};

use crate::{stable, unguarded};

#[test]
fn lists_every_hazard_worst_first_and_the_server_reports_those_it_may_not_repair() {
    let cluster = Cluster::bare(Setup::default());
    let (ns, stranded, unbound, healthy) =
        (cluster.namespace(), cluster.namespace(), cluster.namespace(), cluster.namespace());
    healthy.running_db(2);
    healthy.holdfast("scan -A").ok().says("No hazards found.");

    Stranding::VanishedClaim.strand(&stranded);
    on_a_deleted_node(&unbound);
    ns.running_db(1);
    ns.delete("pvc/data-db-0").ok();
    ns.running_pod("report", "reports");
    ns.finish("report", "Succeeded");
    ns.delete("pvc/reports").ok();
    ns.terminating_claim("slow");
    ns.wait("pvc/slow", |claim| items(&claim["metadata"]["finalizers"]).len() == 1);
    ns.delete(&format!("pv/{}", ns.bound_claim("uploads"))).ok();
    ns.patch(
        &format!("pv/{}", ns.bound_claim("local")),
        json!({"spec": {"nodeAffinity": pinned_to("kubernetes.io/hostname", "gone")}}),
    )
    .ok();
    ns.annotate(&format!("pv/{}", ns.bound_claim("edited")), "holdfast.dev/trash-record", "\u{1b}[2J");
    ns.create(&pod("waiting", &["missing"])).ok();
    for (name, node, volume) in [
        ("no-node", "gone", ns.volume_of("local")),
        ("no-volume", "node-1", "gone".into()),
        ("fine", "node-1", ns.volume_of("edited")),
    ] {
        let spec = json!({"attacher": "csi.test", "nodeName": node, "source": {"persistentVolumeName": volume}});
        ns.create(&json!({"kind": "VolumeAttachment", "metadata": {"name": name}, "spec": spec})).ok();
    }

    insta::assert_snapshot!(stable(&ns.holdfast("scan -A").exits(1).stdout));
    healthy.holdfast("scan").ok();
    ns.holdfast("scan -o yaml").exits(1).says("hazard: doomed-claim");

    cluster.install(json!({}));
    let gauge = |hazard: &str| cluster.server().metric("hazards", &[&format!("\"{hazard}\"")]);
    for hazard in
        ["doomed-claim", "doomed-volume", "dead-node-volume", "held-by-pod", "held-by-finalizer", "damaged-record"]
    {
        eventually(hazard, || gauge(hazard) == 1.0);
    }
    assert_eq!(gauge("stale-attachment"), 2.0);
    assert!(text(&ns.wait_event("DoomedClaim")["message"]).contains("holdfast restore pvc/data-db-0"));
    cluster.namespace_named("default").wait_event("DoomedVolume");

    // The claim that a fix makes names no class.
    ns.kubectl("annotate storageclass immediate storageclass.kubernetes.io/is-default-class=true").ok();
    // A terminating volume cannot be undeleted: its fix only saves the disk.
    let hazards = || items(&ns.holdfast("scan -A -o json").json()["hazards"]).to_vec();
    for hazard in
        hazards().iter().filter(|hazard| !["stranded-set", "dead-selected-node"].contains(&&*text(&hazard["hazard"])))
    {
        ns.shell(&format!("echo y | {}", text(&hazard["fix"]))).ok();
    }
    eventually("the fixes to work", || {
        hazards().iter().all(|hazard| hazard["hazard"] == "doomed-volume" || hazard["hazard"] == "dead-selected-node")
    });
    eventually("the gauge to follow", || gauge("doomed-claim") == 0.0);
}

#[test]
fn names_what_the_user_may_not_read_and_never_calls_it_clean() {
    let ns = unguarded().namespace();
    let rule = json!({"apiGroups": ["", "apps"], "resources": ["pods", "persistentvolumeclaims", "statefulsets", "replicasets"], "verbs": ["get", "list"]});
    ns.apply(&json!({"kind": "Role", "metadata": {"name": "viewer"}, "rules": [rule]}));
    let binding = cluster_role_binding("viewer", "viewer", "User", "viewer");
    ns.apply(&with(binding, json!({"kind": "RoleBinding", "roleRef": {"kind": "Role"}})));
    ns.running_db(1);
    ns.holdfast_as("viewer", "scan").ok().says("only a cluster's administrator can check volumes");
    assert!(!ns.holdfast_as("nobody", "scan").fails_with("you may not list pods").stdout.contains("No hazards found"));
    ns.holdfast_as("viewer", "explain pvc/data-db-0")
        .ok()
        .says("would be refused")
        .says("you may not")
        .says("get persistentvolumes");

    ns.delete("pvc/data-db-0").ok();
    assert_eq!(ns.holdfast_as("viewer", "scan -o json").exits(1).json()["hazards"][0]["hazard"], "doomed-claim");
    ns.holdfast_as("nobody", "scan -A").fails_with("you may not list pods");
    ns.holdfast("scan -n typo").fails_with("namespace typo does not exist");
}
