//! The diagnostic log, and what the loop and the commands do when they cannot read something.

use std::io::Write;

use holdfast_support::manifests::*;
use holdfast_support::proxy::Fault;
use holdfast_support::{Cluster, Value, eventually, json, stays};

use crate::behind_proxy;

#[test]
fn dropped_errors_are_logged_as_json_in_their_reviews_span_and_hold_no_body() {
    let cluster = Cluster::bare(behind_proxy());
    cluster.install(json!({"log": {"level": "debug", "format": "json"}}));
    let (ns, server) = (cluster.namespace(), cluster.server());
    let lines = |containing: &str| -> Vec<Value> {
        let log = server.process.stderr();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(containing));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    for _ in 0..50 {
        let mut client = std::net::TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        client.write_all(b"this is not TLS").unwrap();
    }
    eventually("the handshakes to be logged", || lines("TLS handshake failed").len() >= 5);

    let env =
        json!({"spec": {"containers": [{"name": "app", "image": IMAGE, "env": [{"name": "A", "value": "s3cr3t"}]}]}});
    ns.bound_claim("data");
    ns.create(&with(pod("app", &["data"]), env.clone())).ok();
    let undecodable = pod_creation_review(&ns.name, &with(env, json!({"spec": {"volumes": "s3cr3t"}})));
    server.connect().post("/validate", undecodable.to_string().as_bytes()).unwrap();
    cluster.proxy().inject(|request| if request.contains("/events") { Fault::Status(403) } else { Fault::None });
    ns.delete("pvc/data").refused_by("claim-in-use");
    eventually("the failed Event to be logged", || !lines("cannot create events").is_empty());
    let decided = lines("claim-in-use").remove(0);
    assert_eq!(
        json!([decided["level"], decided["span"]["name"], decided["span"]["namespace"]]),
        json!(["DEBUG", "review", ns.name])
    );
    assert_eq!(decided["span"]["object"], "data");
    assert!(
        lines("TLS handshake failed").len() <= 20
            && lines("turned a request away").len() == 1
            && lines("s3cr3t").is_empty()
    );

    let both = cluster.plane.sandbox.write("both.log", server.process.stderr() + &server.process.stdout());
    let read = ns.holdfast(&format!("audit {both} --name data -o json")).ok();
    assert_eq!(read.stdout.lines().count(), server.audit(r#""name":"data""#).len());
}

#[test]
fn a_namespace_whose_pods_cannot_be_listed_keeps_its_last_gauge_and_affects_no_other() {
    let cluster = Cluster::guarded(behind_proxy(), json!({"mode": "warn"}));
    let [broken, first, second] = [(); 3].map(|()| cluster.namespace());
    let gauge = || cluster.server().metric("hazards", &["\"doomed-claim\""]);
    let doom = |ns: &holdfast_support::Namespace, name: &str| {
        ns.running_pod(name, name);
        ns.give_up(name);
    };
    doom(&broken, "data");
    eventually("the first to be counted", || gauge() == 1.0);
    let path = format!("/namespaces/{}/pods", broken.name);
    cluster.proxy().inject(move |request| if request.contains(&path) { Fault::Status(403) } else { Fault::None });
    doom(&first, "data");
    doom(&second, "data");
    broken.annotate("pvc/data", "look", "again");
    eventually("the others to be counted", || {
        gauge() == 3.0 && cluster.server().process.stderr().contains("cannot list pods")
    });
    stays("all three are counted", 4, || gauge() == 3.0);

    cluster.plane.admin.within("holdfast").patch("cm/holdfast", json!({"data": {"config.yaml": "future: 1"}})).ok();
    first.holdfast("scan").exits(1).says("cannot read the installed config: future");
}
