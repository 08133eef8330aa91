//! What a deletion costs beside 5,000 pods. All are dry runs, so that they can be repeated.

use holdfast_support::api::Api;
use holdfast_support::manifests::{claim, controlled_by, job, statefulset, with};
use holdfast_support::{Cluster, Namespace, eventually, in_parallel, json};

use crate::pods::{self, WIDE};
use crate::samples::{Samples, milliseconds};

const ROUNDS: usize = 7;
const LIST_ROUNDS: usize = 31;

pub fn run(cluster: &Cluster) {
    of_claims_that_pods_may_use(cluster);
    of_claims_that_need_no_list(cluster);
    among_finished_pods(cluster);
    of_namespaces_with_large_annotations(cluster);
}

fn restart_server(cluster: &Cluster) {
    cluster.start_server();
    eventually("the loop to have been through everything", || cluster.server().metric("uncovered_claims", &[]) > 0.0);
}

/// A person's deletion of a claim that nothing uses, taking turns with a LIST of the namespace's pods.
fn beside_a_list(cluster: &Cluster, limit: f64) {
    let (plane, ns) = (&cluster.plane, cluster.namespace_named(WIDE));
    let reader = Api::new(&plane.url, &plane.authority.pem(), &plane.token("holdfast", "holdfast")).within(WIDE);
    let (mut list, mut deletion) = <(Samples, Samples)>::default();
    // The API server collects garbage in some rounds and not in others, so the median needs many.
    for _ in 0..LIST_ROUNDS {
        list.0.push(milliseconds(|| paged_list(&reader)));
        deletion.0.push(milliseconds(|| ns.delete_dry("pvc/unused").warns("trash")));
    }
    list.print("    one paged LIST", "ms");
    deletion.print("    an allowed claim deletion", "ms");
    deletion.zip(&list, |a, b| a / b).print_against("    that over the LIST", "x", limit);
}

/// Fetches every page and decodes none: the least that a list can cost.
fn paged_list(api: &Api) {
    let mut token = Some(String::new());
    while let Some(next) = token {
        let page = api.bytes(&format!("pod?limit=500&continue={next}"));
        let head = String::from_utf8_lossy(&page[..page.len().min(1000)]).into_owned();
        token = head.split_once(r#""continue":""#).and_then(|(_, rest)| rest.split('"').next()).map(String::from);
    }
}

fn of_claims_that_pods_may_use(cluster: &Cluster) {
    restart_server(cluster);
    let (ns, server) = (cluster.namespace_named(WIDE), cluster.server());
    let lists_during = |work: &dyn Fn()| {
        let before = server.requests("list", "pods");
        work();
        server.requests("list", "pods") - before
    };

    pods::create_bound(&ns, "unused", json!({}));
    println!("among 5,000 pods:");
    beside_a_list(cluster, 1.3);

    ns.create(&statefulset("set", 1, "fast")).ok();
    ns.create(&pods::bound_claim("data-set-0", "none")).ok();
    ns.approve("pvc/data-0");
    let cheap = || drop((ns.delete("pvc/data-set-0").refused_by("claim-needed"), ns.delete_dry("pvc/data-0").ok()));
    Samples(vec![lists_during(&cheap)]).print_against(
        "pod LISTs for a claim-needed refusal and an approved deletion",
        "",
        0.0,
    );

    let (mut lists, mut time) = <(Samples, Samples)>::default();
    for round in 0..ROUNDS {
        in_parallel(200, 8, |n| ns.create(&pods::bound_claim(&format!("burst-{round}-{n}"), "none")).ok());
        let burst =
            || drop(in_parallel(200, 200, |n| ns.delete_dry(&format!("pvc/burst-{round}-{n}")).passes_quietly()));
        time.0.push(milliseconds(|| lists.0.push(lists_during(&burst))));
    }
    lists.print_against("pod LISTs for 200 deletions at once, none failing", "", 10.0);
    time.print("    until the last is answered", "ms");
    Samples(server.process.memory("VmHWM").into_iter().collect()).print_against(
        "peak memory through all of these",
        "MB",
        64.0,
    );
    ns.delete("sts/set").ok();
}

/// An unbound claim, and scratch claims that the garbage collector and an operator delete.
fn of_claims_that_need_no_list(cluster: &Cluster) {
    let (wide, narrow, server) = (cluster.namespace_named(WIDE), cluster.namespace_named("narrow"), cluster.server());
    in_parallel(50, 8, |n| narrow.create(&pods::realistic(&format!("db-{n}"), &[])).ok());
    let rule = json!({"apiGroups": ["tekton.dev", ""], "resources": ["taskruns/status", "persistentvolumeclaims"], "verbs": ["*"]});
    wide.apply(&json!({"kind": "ClusterRole", "metadata": {"name": "tekton"}, "rules": [rule]}));
    let [wide, narrow] = [&wide, &narrow].map(|ns: &Namespace| {
        ns.create(&claim("unbound", "fast")).ok();
        let job = ns.create(&with(job("job", "none"), json!({"spec": {"suspend": true}}))).ok();
        pods::create_bound(ns, "of-job", controlled_by(&job));
        pods::create_bound(ns, "of-run", controlled_by(&ns.custom_resource("TaskRun.tekton.dev", "run", json!({}))));
        let collector = ns.as_user("system:serviceaccount:kube-system:generic-garbage-collector", &[]);
        [
            (Api::clone(ns), "pvc/unbound"),
            (collector, "pvc/of-job"),
            (ns.grant("tekton", "system:serviceaccount:tekton:controller"), "pvc/of-run"),
        ]
    });
    let cpu = |deletions: &[(Api, &str); 3]| {
        let used = || cluster.plane.api_server.lock().expect("the API server").cpu() * 1e3;
        let before = used();
        deletions.iter().cycle().take(100).for_each(|(user, claim)| drop(user.delete_dry(claim).passes_quietly()));
        used() - before
    };
    let (before, mut beside) = (server.requests("list", "pods"), <[Samples; 2]>::default());
    for _ in 0..2 * ROUNDS + 1 {
        beside[0].0.push(cpu(&wide));
        beside[1].0.push(cpu(&narrow));
    }
    Samples(vec![server.requests("list", "pods") - before]).print_against(
        "pod LISTs for unbound and scratch claims",
        "",
        0.0,
    );
    beside[0].print("API server CPU for 100 of those beside 5,000 pods", "ms");
    beside[0].zip(&beside[1], |a, b| a / b).print_against("    over the same beside 50", "x", 1.5);
}

fn among_finished_pods(cluster: &Cluster) {
    let ns = cluster.namespace_named(WIDE);
    in_parallel(4500, 8, |n| ns.finish(&format!("db-{}", n / 9 * 10 + n % 9), "Succeeded"));
    println!("where 4,500 of 5,000 pods have finished:");
    beside_a_list(cluster, 0.6);
}

fn of_namespaces_with_large_annotations(cluster: &Cluster) {
    let annotations = json!({"metadata": {"annotations": {"example.com/notes": "x".repeat(200_000)}}});
    let namespaces = [0, 1, 2, 3].map(|n| cluster.namespace_named(&format!("large-{n}")));
    in_parallel(800, 4, |n| pods::create_bound(&namespaces[n % 4], &format!("data-{n}"), annotations.clone()));
    restart_server(cluster);
    // These are real, so that the records are written too.
    in_parallel(4, 4, |n| namespaces[n].delete(&namespaces[n].object()).warns("cascade"));
    // No namespace controller runs here, to give a claim its own review where its namespace's ran out of time.
    for (n, ns) in namespaces.iter().cycle().take(800).enumerate() {
        if !ns.is_kept(&format!("{}-data-{n}", ns.name)) {
            ns.delete(&format!("pvc/data-{n}")).ok();
        }
    }
    eventually("all to be kept", || cluster.server().metric("trash_volumes", &[]) == 800.0);
    let peak = Samples(cluster.server().process.memory("VmHWM").into_iter().collect());
    peak.print_against("peak memory for 4 namespaces of 200 claims of 200 kB", "MB", 40.0);
}
