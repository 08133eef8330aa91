//! `make demo`: an uninstall and its undo, a refusal, a resize and a revert, on a throw-away control plane.

use holdfast_support::manifests::{claim, disposable_set, resized, statefulset};
use holdfast_support::process::{holdfast_binary, kubernetes, tool};
use holdfast_support::resizer::GROWING;
use holdfast_support::{Cluster, Namespace, Setup, eventually, json};

const FLUX: &str = "system:serviceaccount:flux-system:kustomize-controller";

fn heading(text: &str) {
    println!("\n{}\n", console::style(format!("== {text}")).bold());
}

/// Shows a command, runs it, and shows what it said.
fn run(ns: &Namespace, line: &str) -> String {
    println!("{}", console::style(format!("$ {line}")).cyan());
    let said = ns.shell(&format!("exec 2>&1; {line}")).stdout;
    print!("{said}");
    said
}

/// Installs the release `app`: a database and its claim.
fn install(ns: &Namespace) {
    println!("{}", console::style("$ helm install app ./app").cyan());
    ns.helm_release(4, &[claim("data-db-0", "standard"), statefulset("db", 1, "standard")]).ok();
    ns.wait_ready("sts/db");
}

fn uninstall(ns: &Namespace) {
    run(ns, "helm uninstall app");
    ns.wait_gone("pvc/data-db-0");
}

/// A database with some data on its disk. Returns the volume.
fn start_database(ns: &Namespace) -> String {
    install(ns);
    write_data(ns)
}

fn write_data(ns: &Namespace) -> String {
    let volume = ns.volume_of("data-db-0");
    std::fs::write(ns.cluster.disk(&volume).join("orders"), "every order ever placed").expect("a writable disk");
    assert!(has_its_data(ns));
    volume
}

/// Looks at the disk that the pod has now, and says whether the data is on it.
#[must_use]
fn has_its_data(ns: &Namespace) -> bool {
    ns.wait_phase("pod/db-0", "Running");
    let volume = ns.volume_of("data-db-0");
    let orders = std::fs::read_to_string(ns.cluster.disk(&volume).join("orders"));
    match &orders {
        Ok(data) => println!("{}", console::style(format!("db-0 runs on {volume}, which holds: {data}")).green()),
        Err(_) => println!("{}", console::style(format!("db-0 runs on {volume}, which is empty")).red()),
    }
    orders.is_ok()
}

fn delete_claim_and_restart(ns: &Namespace) -> String {
    let said = run(ns, "kubectl delete pvc data-db-0 --wait=false");
    let old = ns.uid("pod/db-0");
    // kubectl's own wait goes by name, and never ends if the successor comes before it has begun to watch.
    run(ns, "kubectl delete pod db-0 --wait=false");
    eventually("the pod to go", || ns.find("pod/db-0").is_none_or(|pod| pod["metadata"]["uid"] != old));
    said
}

/// Flux prunes a database, and a revert brings it back, with a password that its chart has generated anew.
fn prune_and_revert(ns: &Namespace) {
    let mut set = disposable_set("db", 1, "standard");
    set["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "db"}}]);
    let sync = |password: &str| {
        let secret = json!({"kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": password}});
        println!("{}", console::style(format!("Flux applies the database, with the password {password}")).cyan());
        [secret, set.clone()].iter().for_each(|manifest| drop(ns.as_user(FLUX, &[]).apply(manifest)));
        ns.wait_ready("sts/db");
    };
    sync("correct-horse");
    let volume = write_data(ns);
    // The demo's `trash.minRetention` is two seconds, and a younger disk would not come back.
    std::thread::sleep(std::time::Duration::from_secs(2));
    println!("{}", console::style("A bad commit: Flux prunes the database and its Secret").cyan());
    for object in ["sts/db", "secret/db"] {
        ns.as_user(FLUX, &[]).delete(object).warnings.iter().for_each(|warning| println!("Warning: {warning}"));
    }
    ns.assert_in_trash(&volume);
    println!("{}", console::style("$ git revert HEAD && git push").cyan());
    sync("battery-staple");
    assert!(has_its_data(ns));
    let password = run(ns, "kubectl get secret db -o go-template='{{.data.password | base64decode}}{{println}}'");
    assert_eq!(password.trim(), "correct-horse");
}

/// Kubernetes refuses a larger claim template, and Holdfast adds the command that works.
fn grow(ns: &Namespace) {
    let set = statefulset("db", 1, GROWING);
    ns.helm_release(4, std::slice::from_ref(&set)).ok();
    ns.wait_ready("sts/db");
    let (_, pod) = (write_data(ns), ns.uid("pod/db-0"));
    let upgrade = || {
        println!("{}", console::style("$ helm upgrade app ./app --set size=50Gi").cyan());
        ns.helm_release(4, &[resized(set.clone(), "50Gi")])
    };
    print!("{}", upgrade().exits(1).stderr);
    run(ns, "holdfast resize sts/db --to 50Gi --yes");
    print!("{}", upgrade().ok().stdout);
    assert!(has_its_data(ns) && ns.uid("pod/db-0") == pod);
}

fn main() {
    println!("Starting etcd, kube-apiserver, the controller manager and the scheduler, with stand-in nodes...");
    let cluster = Cluster::bare(Setup::timed());

    heading("An uninstall, without Holdfast");
    let ns = cluster.namespace_named("unguarded");
    let volume = start_database(&ns);
    uninstall(&ns);
    ns.wait_destroyed(&volume);
    println!("Volume {volume} has been destroyed.");
    install(&ns);
    assert!(!has_its_data(&ns));

    heading("The same with Holdfast, and the undo");
    cluster.install(json!({}));
    let ns = cluster.namespace_named("shop");
    start_database(&ns);
    uninstall(&ns);
    run(&ns, "holdfast trash");
    run(&ns, "holdfast restore pvc/data-db-0 --yes");
    install(&ns);
    assert!(has_its_data(&ns));

    heading("Deleting a running database's claim is refused");
    let refusal = delete_claim_and_restart(&ns);
    assert!(has_its_data(&ns));

    heading("Someone insists, and is wrong");
    run(&ns, refusal.rsplit("repeat: ").next().unwrap_or_default().trim());
    delete_claim_and_restart(&ns);
    assert!(!has_its_data(&ns));
    run(&ns, "holdfast restore pvc/data-db-0 --yes");
    assert!(has_its_data(&ns));

    heading("The audit log");
    // This waits until the log is written.
    ns.audit();
    let log = cluster.plane.sandbox.write("audit.log", cluster.server().process.stdout());
    run(&ns, &format!("holdfast audit --claim data-db-0 {log}"));

    heading("Growing a database's disk, with no restart");
    grow(&cluster.namespace_named("orders"));

    heading("Under GitOps, a revert is the undo");
    cluster.install(json!({"config": {"trash": {"secrets": true, "minRetention": "2s"}}}));
    prune_and_revert(&cluster.namespace_named("gitops").with("trash", "all"));
    cluster.install(json!({}));

    if std::env::var("KEEP").is_ok_and(|keep| !matches!(keep.as_str(), "" | "0")) {
        let folders = [kubernetes("kubectl"), tool("helm-4", "helm"), holdfast_binary()]
            .map(|program| program.with_file_name("").display().to_string());
        cluster.make_default_class("standard");
        heading("It stays up until you press Ctrl-C. To follow docs/tutorial.md, run this in another terminal:");
        println!("export KUBECONFIG='{}'\nexport PATH='{}':\"$PATH\"", ns.kubeconfig, folders.join(":"));
        loop {
            std::thread::park();
        }
    }
}
