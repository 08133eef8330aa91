//! Self-managed certificates, certificate files, and client certificates.

use std::collections::HashSet;
use std::process::Command;

use holdfast_support::pki::{self, Authority};
use holdfast_support::process::{Ran, free_port, repository, tool};
use holdfast_support::server::Server;
use holdfast_support::wire::Connection;
use holdfast_support::{Cluster, Namespace, Setup, eventually, items, json, proxy};

use crate::cluster;

fn bundles(ns: &Namespace) -> HashSet<String> {
    let configurations = ["validating/holdfast", "mutating/holdfast"].map(|object| ns.get(object));
    configurations
        .iter()
        .flat_map(|found| items(&found["webhooks"]))
        .map(|entry| pki::decode(&entry["clientConfig"]["caBundle"]))
        .collect()
}

#[test]
fn replicas_agree_on_a_ca_renew_it_without_dropping_a_request_and_heal_it() {
    let cluster = Cluster::bare(Setup::default());
    cluster.prepare(json!({"certificates": {"caLifetime": "1m"}}));
    let ports = [free_port(), free_port()];
    let service = proxy::balancer(std::sync::Mutex::new(ports.to_vec()).into());
    let replicas: [Server; 2] = ports.map(|port| cluster.launch(port, &[], None));
    eventually("them to wait for their registration", || {
        replicas.iter().all(|replica| replica.probe("/readyz") == Some(503))
    });
    cluster.register(service.port, None);
    replicas.iter().for_each(Server::wait_until_ready);
    cluster.wait_until_reached();

    let (ns, home) = (cluster.namespace(), cluster.plane.admin.within("holdfast"));
    let secret_ca =
        || home.find("secret/holdfast-ca").map(|secret| pki::decode(&secret["data"]["ca.crt"])).unwrap_or_default();
    ns.running_db(1);
    let made =
        replicas.iter().map(|replica| replica.process.stderr().matches("made a new certificate authority").count());
    assert_eq!(made.sum::<usize>(), 1);

    // New connections are what a renewal could break, so each round also opens one to each replica.
    let mut leaves = HashSet::new();
    let mut steady_until = |what: &str, done: &dyn Fn() -> bool| {
        eventually(what, || {
            ns.delete("pvc/data-db-0").refused_by("claim-needed");
            let trusted: String = bundles(&ns).into_iter().collect();
            leaves.extend(ports.map(|port| Connection::open(port, &trusted, None).unwrap().certificate()));
            done()
        });
    };
    let trusts_only_other_than = |old: &str| {
        let (ca, bundles) = (secret_ca(), bundles(&ns));
        !ca.is_empty() && ca != old && bundles.iter().all(|bundle| pki::certificates(bundle) == pki::certificates(&ca))
    };
    let first = secret_ca();
    steady_until("the CA to be renewed, and the old one dropped", &|| trusts_only_other_than(&first));
    let second = secret_ca();
    home.delete("secret/holdfast-ca").ok();
    steady_until("a deleted Secret to be made again", &|| trusts_only_other_than(&second));
    assert!(leaves.len() > 8, "leaves are renewed more often than their CA");
    for certificate in ["leaf", "ca"] {
        assert!(replicas[0].metric("certificate_expiry_timestamp_seconds", &[&format!("\"{certificate}\"")]) > 1.7e9);
    }

    let emptied = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    ns.send("PATCH", "validating/holdfast", "application/json-patch+json", &emptied).ok();
    eventually("an emptied caBundle to heal", || !bundles(&ns).contains("") && ns.delete("pvc/data-db-0").code == 403);

    // Breaking the glass must not cost the CA; uninstalling must.
    ns.delete("validating/holdfast").ok();
    let gone = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"});
    home.create(&json!({"kind": "ConfigMap", "metadata": {"name": "garbage", "ownerReferences": [gone]}})).ok();
    eventually("the garbage collector to have looked", || home.find("cm/garbage").is_none());
    assert!(home.find("secret/holdfast-ca").is_some());
    ns.delete("mutating/holdfast").ok();
    eventually("the Secret to go", || home.find("secret/holdfast-ca").is_none());
}

#[test]
fn a_secret_in_the_first_format_is_used_as_it_is() {
    let cluster = Cluster::bare(Setup::default());
    cluster.prepare(json!({}));
    let authority = Authority::default().identity();
    let data = json!({"ca.crt": authority.certificate, "ca.key": authority.key});
    cluster
        .plane
        .admin
        .within("holdfast")
        .create(&json!({"kind": "Secret", "metadata": {"name": "holdfast-ca"}, "stringData": data}))
        .ok();
    cluster.register(cluster.webhook_port, None);
    let server = cluster.launch(cluster.webhook_port, &[], None);
    server.wait_until_ready();
    cluster.wait_until_reached();
    Connection::open(server.port, &authority.certificate, None).unwrap();
}

#[test]
fn certificate_files_are_reloaded_and_a_broken_one_is_ignored() {
    let (sandbox, first) = (&cluster().plane.sandbox, Authority::default());
    let identity = first.issue(&["127.0.0.1"]);
    let (chain, key) = (sandbox.write("tls.crt", &identity.certificate), sandbox.write("tls.key", &identity.key));
    let server = cluster().launch(free_port(), &[format!("--tls-cert={chain}"), format!("--tls-key={key}")], None);
    server.wait_until_ready();

    let second = Authority::default();
    let identity = second.issue(&["127.0.0.1"]);
    std::fs::write(&chain, format!("\u{feff}{}", identity.certificate.replace('\n', "\r\n"))).unwrap();
    eventually("the mismatch to be noticed", || server.process.stderr().contains("keeping the certificate in use"));
    Connection::open(server.port, &first.pem(), None).unwrap();
    std::fs::write(&key, &identity.key).unwrap();
    eventually("the new certificate to be served", || Connection::open(server.port, &second.pem(), None).is_ok());
}

#[test]
fn the_script_makes_a_certificate_that_can_be_served() {
    let folder = cluster().plane.sandbox.path("certs");
    let path = format!("{}:{}", tool("openssl", "").display(), std::env::var("PATH").unwrap());
    Ran::of(Command::new(repository().join("certs/generate")).env("PATH", path).arg(&folder).arg("127.0.0.1")).ok();
    let flags =
        ["cert", "key"].map(|part| format!("--tls-{part}={}/tls.{}", folder.display(), part.replace("cert", "crt")));
    let server = cluster().launch(free_port(), &flags, None);
    server.wait_until_ready();
    Connection::open(server.port, &std::fs::read_to_string(folder.join("ca.crt")).unwrap(), None).unwrap();
}

#[test]
fn a_client_ca_closes_the_port_to_everyone_else() {
    let clients = Authority::default();
    let mut flags = cluster().certificate_flags();
    flags.push(format!("--client-ca={}", cluster().plane.sandbox.write("clients.crt", clients.pem())));
    let server = cluster().launch(free_port(), &flags, None);
    server.wait_until_ready();
    let is_answered = |identity| {
        Connection::open(server.port, &server.ca, identity).and_then(|mut c| c.post("/validate", b"{}")).is_ok()
    };
    let (known, stranger) = (clients.issue(&["api-server"]), Authority::default().issue(&["api-server"]));
    assert_eq!([None, Some(&stranger), Some(&known)].map(is_answered), [false, false, true]);
}
