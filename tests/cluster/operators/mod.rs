//! Operators and their custom resources. The CRDs have the real groups and kinds, and each operator's requests are
//! replayed in its real order, under a service account with that operator's kind of RBAC.

mod advice;
mod around;
mod guarding;
mod kinds;
mod restoring;
mod routine;
mod waivers;

use holdfast_support::api::Api;
use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Namespace, Setup, Shared, Value, json, text};

const POSTGRES: &str = "Cluster.postgresql.cnpg.io";
const POD_SET: &str = "StrimziPodSet.core.strimzi.io";
const VM: &str = "VirtualMachine.kubevirt.io";
const VM_INSTANCE: &str = "VirtualMachineInstance.kubevirt.io";
const DATA_VOLUME: &str = "DataVolume.cdi.kubevirt.io";
const ROLLOUT: &str = "Rollout.argoproj.io";
const CLONE_SET: &str = "CloneSet.apps.kruise.io";
const KRUISE_SET: &str = "StatefulSet.apps.kruise.io";
const KNOWN: [&str; 8] = [POSTGRES, POD_SET, VM, VM_INSTANCE, DATA_VOLUME, ROLLOUT, CLONE_SET, KRUISE_SET];

const PIPELINE_RUN: &str = "PipelineRun.tekton.dev";
const DATA_UPLOAD: &str = "DataUpload.velero.io";
const PROMETHEUS: &str = "Prometheus.monitoring.coreos.com";
const CRUNCHY: &str = "PostgresCluster.postgres-operator.crunchydata.com";
/// Scylla, cass-operator, Redpanda and TiDB, whose resources control a StatefulSet.
const OVER_SETS: [&str; 4] = [
    "ScyllaCluster.scylla.scylladb.com",
    "CassandraDatacenter.cassandra.datastax.com",
    "Redpanda.cluster.redpanda.com",
    "TidbCluster.pingcap.com",
];

/// Shared, with every CRD and no configuration.
fn cluster() -> &'static Cluster {
    static CLUSTER: Shared = Shared::new(|| {
        let cluster = Cluster::bare(Setup::default());
        let kinds = || KNOWN.into_iter().chain(OVER_SETS).chain([CRUNCHY, PIPELINE_RUN, DATA_UPLOAD, PROMETHEUS]);
        {
            let ns = cluster.namespace();
            kinds().for_each(|kind| define(&ns, kind));
            kinds().for_each(|kind| ns.wait_until_collected(kind));
        }
        cluster.install(json!({}));
        cluster
    });
    CLUSTER.get()
}

fn define(ns: &Namespace, kind: &str) {
    let (name, group) = kind.split_once('.').unwrap();
    let short_names = json!({"spec": {"names": {"shortNames": (kind == VM).then_some(["vm"])}}});
    ns.apply(&with(crd(group, name), short_names));
}

/// Makes a resource whose CRD exists.
fn create(ns: &Namespace, kind: &str, name: &str, fields: Value) -> Value {
    let (kind_name, group) = kind.split_once('.').unwrap();
    let manifest = json!({"apiVersion": format!("{group}/v1"), "kind": kind_name, "metadata": {"name": name}});
    ns.call("POST", &ns.custom_path(kind), &with(manifest, fields)).ok()
}

fn path(ns: &Namespace, kind: &str, name: &str) -> String {
    format!("{}/{name}", ns.custom_path(kind))
}

/// A service account that manages one kind, with its status, and the pods and claims of the namespace.
fn operator_of(ns: &Namespace, kind: &str) -> Api {
    let (name, group) = kind.split_once('.').unwrap();
    let plural = plural_of(name);
    let rules = json!([
        {"apiGroups": [group], "resources": [plural, format!("{plural}/status")], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["pods", "persistentvolumeclaims"], "verbs": ["*"]},
        {"apiGroups": ["apps"], "resources": ["statefulsets"], "verbs": ["*"]},
    ]);
    let role = format!("{plural}.{group}");
    ns.apply(&json!({"kind": "ClusterRole", "metadata": {"name": role}, "rules": rules}));
    ns.grant(&role, &format!("system:serviceaccount:operators:{plural}"))
}

/// A bound claim that `owner` controls. Returns its volume.
fn owned_claim(ns: &Namespace, name: &str, owner: &Value) -> String {
    ns.create(&with(claim(name, "immediate"), controlled_by(owner))).ok();
    ns.volume_of(name)
}

fn owned_pod(ns: &Namespace, name: &str, claims: &[&str], owner: &Value) {
    ns.create(&with(pod(name, claims), controlled_by(owner))).ok();
    ns.wait_phase(&format!("pod/{name}"), "Running");
}

/// CloudNativePG's Cluster `pg`, with the running instance `pg-1`. Returns the Cluster and the volume.
fn postgres(ns: &Namespace) -> (Value, String) {
    let resource = create(ns, POSTGRES, "pg", json!({"spec": {"instances": 1}}));
    let volume = owned_claim(ns, "pg-1", &resource);
    owned_pod(ns, "pg-1", &["pg-1"], &resource);
    (resource, volume)
}

/// A stopped VirtualMachine `desktop`, with the DataVolume `root` from its templates. Returns the VM and the volume.
fn stopped_vm(ns: &Namespace) -> (Value, String) {
    let spec = json!({
        "runStrategy": "Halted", "dataVolumeTemplates": [{"metadata": {"name": "root"}}],
        "template": {"spec": {"volumes": [{"name": "root", "dataVolume": {"name": "root"}}]}},
    });
    let vm = create(ns, VM, "desktop", json!({"spec": spec}));
    let volume = owned_claim(ns, "root", &create(ns, DATA_VOLUME, "root", controlled_by(&vm)));
    (vm, volume)
}

/// The running StatefulSet `db` under a resource `db` of this kind. Returns the volume of `data-db-0`.
fn set_under(ns: &Namespace, kind: &str) -> String {
    ns.run(&with(statefulset("db", 1, "immediate"), controlled_by(&create(ns, kind, "db", json!({})))));
    ns.volume_of("data-db-0")
}

fn owners_of(ns: &Namespace, claim: &str) -> Vec<String> {
    let claim = ns.get(&format!("pvc/{claim}"));
    holdfast_support::items(&claim["metadata"]["ownerReferences"]).iter().map(|owner| text(&owner["uid"])).collect()
}
