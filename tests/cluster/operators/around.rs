//! Deletions that go around claims and workloads: of a CRD, and of a storage system's own objects.

use holdfast_support::in_parallel;

use super::*;

const PROTECT: &str = "holdfast.dev/protect";

#[test]
fn a_crds_deletion_is_a_cascade_over_every_namespace() {
    let cluster = Cluster::bare(Setup::default());
    let namespaces = [cluster.namespace(), cluster.namespace()];
    let [one, other] = &namespaces;
    define(one, POSTGRES);
    one.wait_until_collected(POSTGRES);
    cluster.install(json!({"config": {"trash": {"scope": "auto"}}}));
    let volumes = namespaces.each_ref().map(|ns| postgres(ns).1);
    let definition = "crd/clusters.postgresql.cnpg.io";

    other.label(&path(other, POSTGRES, "pg"), PROTECT, "true");
    let refusal = one.delete(definition).refused_by("protected");
    one.shell(refusal.rsplit_once("first: ").unwrap().1).ok();
    let warnings = one.delete(definition).warns("cascade");
    for volume in &volumes {
        one.assert_in_trash(volume);
        assert_eq!(one.record_of(volume)["keptBy"], "developer");
    }
    one.wait_gone(definition);
    one.shell(&format!("{} --yes", warnings.rsplit_once("to undo: ").unwrap().1)).ok();
    assert_eq!(namespaces.each_ref().map(|ns| ns.volume_of("pg-1")), volumes);

    define(one, POSTGRES);
    cluster.stop_server();
    one.delete(definition).ok();
}

#[test]
fn a_label_on_a_resource_over_statefulsets_protects_their_claims() {
    let kinds = [
        "Elasticsearch.elasticsearch.k8s.elastic.co",
        "RabbitmqCluster.rabbitmq.com",
        PROMETHEUS,
        "Alertmanager.monitoring.coreos.com",
        "PerconaXtraDBCluster.pxc.percona.com",
        "ClickHouseInstallation.clickhouse.altinity.com",
        OVER_SETS[0],
    ];
    in_parallel(kinds.len(), 4, |case| {
        let (ns, kind) = (cluster().namespace(), kinds[case]);
        let resource = ns.custom_resource(kind, "db", json!({"metadata": {"labels": {PROTECT: "true"}}}));
        ns.run(&with(statefulset("db", 1, "immediate"), controlled_by(&resource)));
        ns.delete("pvc/data-db-0").refused_by("protected");
        ns.delete(&path(&ns, kind, "db")).refused_by("protected");
    });
}

#[test]
fn a_vm_needs_the_claim_of_its_memory_dump() {
    let ns = cluster().namespace();
    ns.bound_claim("dump");
    create(
        &ns,
        VM,
        "desktop",
        json!({"spec": {"template": {"spec": {"volumes": [{"memoryDump": {"claimName": "dump"}}]}}}}),
    );
    ns.delete("pvc/dump").refused_by("claim-needed");
}

#[test]
fn scan_reports_a_label_on_an_owner_of_an_unknown_kind() {
    let ns = cluster().namespace();
    set_under(&ns, CRUNCHY);
    ns.label(&path(&ns, CRUNCHY, "db"), PROTECT, "true");
    let [found] = ns.hazards().try_into().unwrap();
    assert!(text(&found["outcome"]).contains("config.workloads"));
    ns.shell(&text(&found["fix"])).ok();
    ns.delete("pvc/data-db-0").refused_by("protected");
    assert!(ns.hazards().is_empty());
}

#[test]
fn a_storage_systems_disk_and_its_crd_go_only_once_kubernetes_is_done_with_the_disk() {
    // Its volume has the disk's name if it was provisioned, and any other if it was made by hand.
    for (kind, definition, driver, suffix) in [
        ("Volume.longhorn.io", "crd/volumes.longhorn.io", "driver.longhorn.io", ""),
        ("ZFSVolume.zfs.openebs.io", "crd/zfsvolumes.zfs.openebs.io", "zfs.csi.openebs.io", "-by-hand"),
    ] {
        let (ns, system) = (cluster().namespace().with("trash", "auto"), cluster().namespace());
        let (name, disk) = (format!("{}{suffix}", ns.name), path(&system, kind, &ns.name));
        system.custom_resource(kind, &ns.name, json!({"spec": {"replicas": "odd"}}));
        let mut manifest = with(volume(&name, "", "1Gi"), json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
        manifest["spec"]["csi"] = json!({"driver": driver, "volumeHandle": ns.name});
        manifest["spec"]["hostPath"].take();
        ns.create(&manifest).ok();
        ns.create(&with(claim("data", ""), json!({"spec": {"volumeName": name}}))).ok();
        ns.volume_of("data");
        let storage = system.as_user("system:serviceaccount:storage:manager", &[]);
        let try_both = || [disk.as_str(), definition].map(|object| storage.delete_dry(object));
        try_both().into_iter().for_each(|reply| drop(reply.warns("volume-bound")));

        ns.run(&deployment("web", "data"));
        try_both().into_iter().for_each(|reply| drop(reply.refused_by("volume-bound")));
        ns.kubectl("delete deploy/web pvc/data").ok();
        ns.wait_for_clock(&name);
        let [_, refusal] = try_both().map(|reply| reply.refused_by("volume-bound"));
        ns.shell(&format!("{} --yes", refusal.rsplit_once("now: ").unwrap().1)).ok();
        try_both().into_iter().for_each(|reply| drop(reply.passes_quietly()));
    }
}
