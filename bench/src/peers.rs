//! Starts and registers what Holdfast is measured against.

use holdfast_support::manifests::{claim_deletion_review, pod_creation_review, with};
use holdfast_support::process::{Process, free_port, tool};
use holdfast_support::wire::Connection;
use holdfast_support::{Cluster, Value, eventually, items, json, text};

use crate::pods;

pub struct Peer {
    pub process: Process,
    pub port: u16,
}

fn start(cluster: &Cluster, command: impl FnOnce(u16, String, String) -> std::process::Command) -> Peer {
    let (plane, port) = (&cluster.plane, free_port());
    let identity = plane.authority.issue(&["127.0.0.1"]);
    let (chain, key) =
        (plane.sandbox.write("tls.crt", identity.certificate), plane.sandbox.write("tls.key", identity.key));
    let process = plane.sandbox.spawn(&mut command(port, chain, key));
    eventually("a peer to listen", || {
        process.assert_running();
        Connection::open(port, &plane.authority.pem(), None).is_ok()
    });
    Peer { process, port }
}

pub fn floor(cluster: &Cluster) -> Peer {
    start(cluster, |port, chain, key| {
        let mut command = cluster.plane.sandbox.command(std::env::current_exe().expect("this program"));
        command.args(["floor".into(), port.to_string(), chain, key]);
        command
    })
}

/// With every pod and claim of the cluster in its cache, and no decision log.
pub fn opa(cluster: &Cluster) -> Peer {
    let (sandbox, mut inventory) = (&cluster.plane.sandbox, json!({}));
    for (key, kind) in [("pods", "pod"), ("claims", "pvc")] {
        for object in cluster.plane.admin.within("").list(kind) {
            inventory[key][text(&object["metadata"]["namespace"])][text(&object["metadata"]["name"])] = object.clone();
        }
    }
    let peer = start(cluster, |port, chain, key| {
        let mut command = sandbox.command(tool("opa", "opa"));
        command.args(["run", "--server", "--skip-version-check", "--log-level=error"]);
        command.args([
            format!("--addr=127.0.0.1:{port}"),
            format!("--tls-cert-file={chain}"),
            format!("--tls-private-key-file={key}"),
        ]);
        command.arg(sandbox.write("policy.rego", include_str!("policy.rego")));
        command.arg(sandbox.write("data.json", json!({"inventory": inventory}).to_string()));
        command
    });

    // A peer that allowed everything would be cheap for the wrong reason.
    let mut connection = Connection::open(peer.port, &cluster.plane.authority.pem(), None).expect("OPA");
    let in_use = claim_deletion_review(&inventory["claims"][pods::WIDE]["data-0"]);
    let on_terminating = pod_creation_review(pods::WIDE, &pods::realistic("late", &["going"]));
    for review in [in_use, on_terminating] {
        let (_, answer) = connection.post("/", review.to_string().as_bytes()).expect("an answer");
        assert!(answer.contains(r#""allowed":false"#), "{answer}");
    }
    peer
}

/// For the pods of one namespace, with the conditions of Holdfast's own entry.
pub fn register(cluster: &Cluster, namespace: &str, port: u16) {
    let chart = cluster.chart();
    let entries = items(&chart.one("ValidatingWebhookConfiguration")["webhooks"]);
    let entry: &Value = entries.iter().find(|entry| entry["name"] == "pods.holdfast.dev").expect("the entry for pods");
    let mut entry = with(entry.clone(), json!({"failurePolicy": "Fail"}));
    entry["clientConfig"] =
        json!({"url": format!("https://127.0.0.1:{port}/"), "caBundle": cluster.plane.authority.bundle()});
    entry["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    cluster.plane.admin.apply(
        &json!({"kind": "ValidatingWebhookConfiguration", "metadata": {"name": namespace}, "webhooks": [entry]}),
    );
}
