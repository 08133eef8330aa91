//! A cluster's worth of realistic pods, each with a bound claim and its volume.

use std::ops::Range;

use holdfast_support::api::Api;
use holdfast_support::control_plane::Options;
use holdfast_support::manifests::{claim, idle_pod, volume, with};
use holdfast_support::{Cluster, Setup, Value, in_parallel, json};

/// Holds the first 5,000.
pub const WIDE: &str = "wide";

/// The config that the README installs.
pub fn auto() -> Value {
    json!({"trash": {"scope": "auto"}})
}

/// Only the API server runs, so that its CPU is all due to what is being measured.
pub fn quiet_cluster() -> Cluster {
    let cluster = bare_cluster();
    cluster.install(json!({"config": auto(), "backstop": {"enabled": false}}));
    cluster
}

pub fn bare_cluster() -> Cluster {
    Cluster::bare(Setup { plane: Options { without_controllers: true, ..Options::default() }, ..Setup::timed() })
}

/// About 4 kB as the API server returns it.
pub fn realistic(name: &str, claims: &[&str]) -> Value {
    let env: Vec<Value> = (0..12)
        .map(|n| json!({"name": format!("DATABASE_SETTING_{n}"), "value": format!("value-{n}-of-{name}")}))
        .collect();
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}});
    let amounts = json!({"cpu": "500m", "memory": "1Gi"});
    let container = json!({
        "name": "db", "image": "registry.example.com/shop/database:16.4", "args": ["--config", "/etc/db/config.yaml"], "env": env,
        "ports": [{"name": "sql", "containerPort": 5432}], "resources": {"requests": amounts, "limits": amounts},
        "livenessProbe": probe, "readinessProbe": probe,
    });
    let labels = json!({"app.kubernetes.io/name": "database", "app.kubernetes.io/instance": name, "controller-revision-hash": "db-6f7d8c9b5"});
    with(
        idle_pod(name, claims),
        json!({"metadata": {"labels": labels, "annotations": {"prometheus.io/scrape": "true"}}, "spec": {"containers": [container]}}),
    )
}

pub fn bound_claim(name: &str, volume: &str) -> Value {
    let annotations = json!({"pv.kubernetes.io/bind-completed": "yes", "pv.kubernetes.io/bound-by-controller": "yes", "volume.kubernetes.io/storage-provisioner": "csi.example.com"});
    with(
        claim(name, "fast"),
        json!({"metadata": {"annotations": annotations, "labels": {"app": "db"}}, "spec": {"volumeName": volume}}),
    )
}

/// Makes a claim with this patch, and its volume.
pub fn create_bound(api: &Api, name: &str, patch: Value) {
    let disk = format!("{}-{name}", api.namespace);
    let uid = api.create(&with(bound_claim(name, &disk), patch)).ok()["metadata"]["uid"].take();
    let spec = json!({"claimRef": {"namespace": api.namespace, "name": name, "uid": uid}, "persistentVolumeReclaimPolicy": "Delete"});
    api.create(&with(volume(&disk, "fast", "1Gi"), json!({"spec": spec}))).ok();
    for object in [format!("pvc/{name}/status"), format!("pv/{disk}/status")] {
        api.patch(&object, json!({"status": {"phase": "Bound"}})).ok();
    }
}

fn home(n: usize) -> String {
    if n < 5000 { WIDE.to_owned() } else { format!("team-{}", n / 500) }
}

pub fn populate(cluster: &Cluster, numbers: Range<usize>) {
    numbers.clone().step_by(500).for_each(|n| drop(cluster.namespace_named(&home(n))));
    in_parallel(numbers.len(), 8, |offset| {
        let n = numbers.start + offset;
        let (api, name) = (cluster.plane.admin.within(&home(n)), format!("data-{n}"));
        create_bound(&api, &name, json!({}));
        api.create(&realistic(&format!("db-{n}"), &[&name])).ok();
    });
}

/// Events about the pods of the widest namespace and of the others, and a claim that has waited for long. A scan has to
/// read that claim's Events.
pub fn add_events(cluster: &Cluster, count: usize) {
    in_parallel(count, 8, |n| {
        let namespace = home(n % 30_000);
        let pod =
            json!({"kind": "Pod", "namespace": namespace, "name": format!("db-{}", n % 30_000), "uid": n.to_string()});
        let event = json!({
            "kind": "Event", "metadata": {"name": format!("event-{n}")}, "involvedObject": pod, "type": "Normal",
            "reason": "Pulled", "message": "Container image is already present on the machine", "source": {"component": "kubelet"},
        });
        cluster.plane.admin.within(&namespace).create(&event).ok();
    });
    let condition =
        json!({"type": "FileSystemResizePending", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    cluster.plane.admin.within(WIDE).patch("pvc/data-0/status", json!({"status": {"conditions": [condition]}})).ok();
}
