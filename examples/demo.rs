//! `make demo`: an uninstall and its undo, and a refusal, on a throw-away control plane.

use holdfast_support::manifests::{claim, statefulset};
use holdfast_support::process::{holdfast_binary, kubernetes, tool};
use holdfast_support::{Cluster, Namespace, Setup, eventually, json};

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

    if std::env::var("KEEP").is_ok_and(|keep| !matches!(keep.as_str(), "" | "0")) {
        let folders = [kubernetes("kubectl"), tool("helm-4", "helm"), holdfast_binary()]
            .map(|program| program.with_file_name("").display().to_string());
        heading("It stays up until you press Ctrl-C. In another terminal:");
        println!("export KUBECONFIG='{}'\nexport PATH='{}':\"$PATH\"", ns.kubeconfig, folders.join(":"));
        loop {
            std::thread::park();
        }
    }
}
