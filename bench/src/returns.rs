//! What automatic restore costs a new claim, and how soon claims that return are bound.

use holdfast_support::manifests::{claim, statefulset, with, workload};
use holdfast_support::{Cluster, Namespace, Setup, Value, eventually, in_parallel, json, text};

use crate::samples::{Samples, milliseconds};
use crate::teardown::with_claims;

const ROUNDS: usize = 5;
const CREATIONS: usize = 200;
const FLUX: &str = "system:serviceaccount:flux-system:kustomize-controller";

/// The median time to create a claim that has no earlier disk, in milliseconds. A dry run leaves the controllers idle.
fn creation(ns: &Namespace) -> f64 {
    let create = |n: usize| milliseconds(|| ns.create_dry(&claim(&format!("new-{n}"), "standard")).ok());
    (0..CREATIONS).map(create).collect::<Samples>().median()
}

/// Deletes so many claims, and times their return by `restore --all` or by their being created again.
fn seconds_to_return(cluster: &Cluster, count: usize, is_automatic: bool) -> f64 {
    let (ns, volumes) = with_claims(cluster, count);
    ns.set("auto-restore", if is_automatic { "always" } else { "off" });
    ns.delete("pvc").ok();
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    eventually("their KeptVolumes", || ns.list("kept").len() == count);
    let took = milliseconds(|| {
        match is_automatic {
            true => drop(in_parallel(count, 4, |n| ns.create(&claim(&format!("data-{n}"), "immediate")).ok())),
            false => drop(ns.holdfast("restore --all --yes").ok()),
        }
        (0..count).for_each(|n| assert!(volumes.contains(&ns.volume_of(&format!("data-{n}")))));
    });
    volumes.iter().for_each(|volume| eventually("its restore to finish", || !ns.is_kept(volume)));
    volumes.iter().for_each(|volume| ns.wait_marked(volume));
    took / 1e3
}

/// What a deployer applies, in batches: the objects of one are sent 50 at a time.
type Application = fn(usize) -> [Vec<Value>; 2];

/// Numbered claims, each with a Deployment that reads the same Secret.
fn homes(count: usize) -> [Vec<Value>; 2] {
    let server = |n: usize| {
        let mut server = workload("Deployment", &format!("user-{n}"), &[&format!("home-user-{n}")]);
        server["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "shared"}}]);
        with(server, json!({"spec": {"replicas": 0}}))
    };
    [(0..count).map(|n| claim(&format!("home-user-{n}"), "immediate")).collect(), (0..count).map(server).collect()]
}

fn parallel_set(count: usize) -> [Vec<Value>; 2] {
    let set = statefulset("db", count.try_into().expect("a few hundred"), "immediate");
    [vec![with(set, json!({"spec": {"podManagementPolicy": "Parallel"}}))], Vec::new()]
}

fn bound_volumes(ns: &Namespace, count: usize) -> Vec<String> {
    for bound in (0..count).step_by(25).chain([count]) {
        eventually("claims to bind", || {
            ns.list("pvc").iter().filter(|it| it["status"]["phase"] == "Bound").count() >= bound
        });
    }
    ns.list("pvc").iter().map(|claim| text(&claim["spec"]["volumeName"])).collect()
}

/// Waits until the server has next to nothing to do, and returns how many requests it has made.
fn requests_when_idle(cluster: &Cluster) -> f64 {
    let requests = || cluster.server().metric("api_requests_total", &[]);
    loop {
        let before = requests();
        std::thread::sleep(std::time::Duration::from_secs(3));
        if requests() - before < 10.0 {
            return requests();
        }
    }
}

/// Prunes an application and reverts that. Returns the revert's requests for each claim, and the server's peak in MB.
fn revert(application: Application, count: usize) -> (f64, f64) {
    let trash = json!({"scope": "all", "minRetention": "1s", "secrets": true});
    let cluster = Cluster::guarded(Setup::timed(), json!({"trash": trash}));
    let (ns, batches) = (cluster.namespace(), application(count));
    let flux = ns.as_user(FLUX, &[]);
    let apply = |password: &str| {
        flux.apply(&json!({"kind": "Secret", "metadata": {"name": "shared"}, "stringData": {"password": password}}));
        batches.iter().for_each(|batch| drop(in_parallel(batch.len(), 50, |n| flux.apply(&batch[n]))));
        bound_volumes(&ns, count)
    };
    let volumes = apply("old");
    requests_when_idle(&cluster);
    for kind in ["deploy", "sts", "pvc", "secret"] {
        let names: Vec<String> = ns.list(kind).iter().map(|it| text(&it["metadata"]["name"])).collect();
        in_parallel(names.len(), 4, |n| flux.delete(&format!("{kind}/{}", names[n])).ok());
    }
    volumes.iter().for_each(|volume| ns.wait_for_clock(volume));
    let before = requests_when_idle(&cluster);
    assert_eq!(apply("new"), volumes, "a claim did not get its own disk");
    volumes.iter().for_each(|volume| eventually("its restore to finish", || !ns.is_kept(volume)));
    let requests = requests_when_idle(&cluster) - before;
    (requests / count as f64, cluster.server().process.memory("VmHWM").expect("the server runs"))
}

pub fn run_reverts() {
    let applications: [(&str, Application); 2] =
        [("numbered claims with a shared Secret", homes), ("a Parallel StatefulSet", parallel_set)];
    for (name, application) in applications {
        let [(few, _), (many, peak)] = [50, 500].map(|count| revert(application, count));
        Samples(vec![few]).print(&format!("{name}: requests a claim, of 50"), "");
        Samples(vec![many / few]).print_against("    of 500, over that", "x", 1.2);
        Samples(vec![peak]).print_against("    peak memory, with the prune", "MB", 64.0);
    }
}

pub fn run() {
    let (bare, guarded) = (Cluster::bare(Setup::timed()), Cluster::guarded(Setup::timed(), json!({})));
    let (without, with) = (bare.namespace(), guarded.namespace());
    let lists = || guarded.server().requests("list", "persistentvolumes");
    creation(&with);
    let before = lists();
    let (unguarded, reviewed): (Vec<f64>, Vec<f64>) =
        (0..ROUNDS).map(|_| (creation(&without), creation(&with))).unzip();
    Samples(unguarded).print("creating a new claim, without Holdfast", "ms");
    Samples(reviewed).print("    with it", "ms");
    Samples(vec![lists() - before]).print_against("    lists of volumes meanwhile", "", 0.0);
    drop(without);
    drop(bare);

    let [mut by_command, mut by_itself] = <[Samples; 2]>::default();
    for _ in 0..ROUNDS {
        by_command.0.push(seconds_to_return(&guarded, 100, false));
        by_itself.0.push(seconds_to_return(&guarded, 100, true));
    }
    by_itself.print("100 claims that return by themselves, until all are bound", "s");
    by_itself.zip(&by_command, |a, b| a / b).print_against("    over a restore --all of them", "x", 1.0);
    let large = seconds_to_return(&guarded, 500, true);
    Samples(vec![large / by_itself.median()]).print_against("    500, over 100", "x", 6.0);
}
