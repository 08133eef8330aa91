//! The cost of reviewing a new pod.

use std::sync::mpsc;

use holdfast_support::api::Api;
use holdfast_support::process::Process;
use holdfast_support::wire::Connection;
use holdfast_support::{Cluster, Value, in_parallel, json, proxy, wait_for};

use crate::pods::{self, WIDE};
use crate::samples::{Samples, milliseconds};
use crate::{chart, peers};

const ROUNDS: usize = 15;
const CONNECTIONS: usize = 16;
const REVIEWS_PER_CONNECTION: usize = 400;
const CREATIONS: usize = 150;
const NAMES: [&str; 3] = ["floor", "Holdfast", "OPA"];

/// The review that the API server really sends for such a pod.
fn capture(cluster: &Cluster) -> Value {
    let (sender, reviews) = mpsc::channel();
    let recorder = proxy::webhook(&cluster.plane, move |review| sender.send(review.clone()).is_ok());
    peers::register(cluster, WIDE, recorder.port);
    let review = wait_for("a review", || {
        cluster.plane.admin.within(WIDE).create_dry(&pods::realistic("new", &["data-0"])).ok();
        reviews.try_recv().ok()
    });
    cluster.plane.admin.delete(&format!("validating/{WIDE}")).ok();
    review
}

/// Microseconds of CPU per review: the webhook's, and the API server's.
fn cpu_per_review(cluster: &Cluster, (process, port, path): (&Process, u16, &str), review: &str) -> [f64; 2] {
    let open =
        |_| std::sync::Mutex::new(Connection::open(port, &cluster.plane.authority.pem(), None).expect("a connection"));
    let connections: Vec<_> = (0..CONNECTIONS).map(open).collect();
    let used = || [process.cpu(), cluster.plane.api_server.lock().expect("the API server").cpu()];
    let before = used();
    in_parallel(CONNECTIONS, CONNECTIONS, |n| {
        let mut connection = connections[n].lock().expect("its own connection");
        for _ in 0..REVIEWS_PER_CONNECTION {
            let (_, answer) = connection.post(path, review.as_bytes()).expect("an answer");
            assert!(answer.contains(r#""allowed":true"#) && !answer.contains("warnings"), "{answer}");
        }
    });
    let after = used();
    [0, 1].map(|n| (after[n] - before[n]) * 1e6 / (CONNECTIONS * REVIEWS_PER_CONNECTION) as f64)
}

pub fn run() {
    let cluster = pods::quiet_cluster();
    pods::populate(&cluster, 0..1000);
    cluster.namespace_named(WIDE).terminating_claim("going");
    let (server, floor, opa) = (cluster.server(), peers::floor(&cluster), peers::opa(&cluster));
    let mut review = capture(&cluster);
    let with_claim = review.to_string();
    review["request"]["object"]["spec"]["volumes"] = json!([{"name": "v0", "emptyDir": {}}]);
    let bodies = [with_claim, review.to_string()];
    println!(
        "a stored pod is {} bytes, and its review {}",
        cluster.plane.admin.within(WIDE).bytes("pod/db-0").len(),
        bodies[0].len()
    );

    let targets = [
        (&floor.process, floor.port, "/"),
        (&server.process, server.port, "/validate?timeout=3s"),
        (&opa.process, opa.port, "/"),
    ];
    // By pod, then by webhook, then the webhook's and the API server's.
    let mut cpu: [[[Samples; 2]; 3]; 2] = Default::default();
    for round in 0..=ROUNDS {
        for (body, by_webhook) in bodies.iter().zip(&mut cpu) {
            for turn in (round..round + 3).map(|turn| turn % 3) {
                let used = cpu_per_review(&cluster, targets[turn], body);
                // The first round only warms up.
                by_webhook[turn]
                    .iter_mut()
                    .zip(used)
                    .filter(|_| round > 0)
                    .for_each(|(samples, used)| samples.0.push(used));
            }
        }
    }
    for (pod, by_webhook) in ["one claim", "no claim"].iter().zip(&cpu) {
        for (name, [own, api_server]) in NAMES.iter().zip(by_webhook) {
            own.print(&format!("CPU per review, {pod}: {name}"), "µs");
            api_server.print("    and the API server's, for reads", "µs");
        }
    }
    cpu[0][1][0].zip(&cpu[0][2][0], |a, b| a / b).print_against("one claim: Holdfast over OPA", "x", 0.25);
    cpu[1][1][0].zip(&cpu[1][0][0], |a, b| a / b).print_against("no claim: Holdfast over the floor", "x", 2.0);
    let bars = [0, 1, 2].map(|n| (NAMES[n], cpu[0][n][0].median(), cpu[0][n][1].median()));
    println!("drew {}", chart::draw(&bars).display());
    Samples(vec![opa.process.memory("VmRSS").expect("OPA")])
        .print("OPA's resident memory, with 1,000 pods and claims", "MB");

    latency(&cluster, [floor.port, opa.port]);
}

/// Real creations, one at a time, taking turns between three namespaces that each call one webhook.
fn latency(cluster: &Cluster, [floor, opa]: [u16; 2]) {
    let (plane, server) = (&cluster.plane, cluster.server());
    let homes = [("floor", Some(floor)), ("guarded", None), ("opa", Some(opa))].map(|(name, port)| {
        let ns = cluster.namespace_named(name);
        ns.create(&pods::bound_claim("data", "pv")).ok();
        if let Some(port) = port {
            ns.set("mode", "off");
            peers::register(cluster, name, port);
        }
        plane.admin.within(name)
    });
    let reader = Api::new(&plane.url, &plane.authority.pem(), &plane.token("holdfast", "holdfast")).within("guarded");
    let work = || [server.metric("decisions_total", &[]), server.requests("get", "persistentvolumeclaims")];

    let (mut medians, mut cost): ([Samples; 4], [Samples; 2]) = Default::default();
    for round in 0..ROUNDS {
        let (mut times, before): ([Samples; 4], _) = (Default::default(), work());
        for n in 0..CREATIONS {
            let pod = pods::realistic(&format!("new-{round}-{n}"), &["data"]);
            for turn in (n..n + 4).map(|turn| turn % 4) {
                times[turn].0.push(match homes.get(turn) {
                    Some(home) => milliseconds(|| home.create(&pod).passes_quietly()),
                    None => milliseconds(|| reader.bytes("pvc/data")),
                });
            }
        }
        medians.iter_mut().zip(times).for_each(|(medians, times)| medians.0.push(times.median()));
        (0..2).for_each(|n| cost[n].0.push((work()[n] - before[n]) / CREATIONS as f64));
    }
    NAMES.iter().zip(&medians).for_each(|(name, medians)| medians.print(&format!("pod creation, p50: {name}"), "ms"));
    medians[3].print("one live GET, p50", "ms");
    let added = medians[1].zip(&medians[0], |a, b| a - b);
    added.print("added by Holdfast, over the floor", "ms");
    added.zip(&medians[3], |a, b| a / b).print_against("that over one live GET", "x", 1.5);
    cost[0].print("reviews per pod creation", "");
    cost[1].print("GETs of claims per pod creation", "");
}
