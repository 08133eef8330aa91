//! Every recipe of docs/restore.md and docs/changing-a-disk.md, run as it is printed.

use holdfast_support::manifests::*;
use holdfast_support::process::repository;
use holdfast_support::resizer::GROWING;
use holdfast_support::{Namespace, Value, text, wait_for};

use crate::accidents::auto;

/// Runs a recipe. Where it installs the application, that is `app`.
fn follow(ns: &Namespace, heading: &str, app: &[Value]) {
    let read = |page| (page, std::fs::read_to_string(repository().join("docs").join(page)).unwrap());
    let pages = ["restore.md", "changing-a-disk.md"].map(read);
    let (page, manual) = pages.iter().find(|(_, manual)| manual.contains(heading)).unwrap();
    let shown = manual.split("```yaml\n# ").skip(1).filter_map(|block| block.split("```").next()?.split_once('\n'));
    let mut files: Vec<_> = shown.map(|(name, yaml)| (name, ns.cluster.plane.sandbox.write(name, yaml))).collect();
    files.push(("app.yaml", ns.file_of(app)));
    for line in crate::recipe(page, heading, &ns.name).iter().filter(|line| !line.is_empty()) {
        let command = line.split('#').next().unwrap().to_owned();
        let command = files.iter().fold(command, |command, (name, path)| command.replace(name, path));
        ns.shell(&format!("yes | {command}")).ok();
    }
}

fn database(name: &str) -> [Value; 1] {
    [disposable_set(name, 2, "immediate")]
}

fn volumes(ns: &Namespace, set: &str) -> [String; 2] {
    ns.wait_ready(&format!("sts/{set}"));
    [0, 1].map(|ordinal| ns.volume_of(&format!("data-{set}-{ordinal}")))
}

fn running() -> (Namespace<'static>, [String; 2]) {
    let ns = auto().namespace();
    ns.run(&database("db")[0]);
    let old = volumes(&ns, "db");
    (ns, old)
}

fn lose(ns: &Namespace, object: &str, old: &[String]) {
    ns.delete(object).ok();
    ns.wait_gone(object);
    old.iter().for_each(|volume| ns.assert_in_trash(volume));
}

#[test]
fn after_an_uninstall() {
    let (ns, old) = running();
    lose(&ns, "sts/db", &old);
    follow(&ns, "### An uninstall", &database("db"));
    assert_eq!(volumes(&ns, "db"), old);
}

#[test]
fn after_a_namespaces_deletion() {
    let (ns, old) = running();
    ns.annotate(&ns.object(), "openshift.io/sa.scc.uid-range", "1000/10");
    lose(&ns, &ns.object(), &old);
    follow(&ns, "### An uninstall", &database("db"));
    assert_eq!(volumes(&ns, "db"), old);
    assert_eq!(ns.get(&ns.object())["metadata"]["annotations"]["openshift.io/sa.scc.uid-range"], "1000/10");
}

#[test]
fn after_the_application_came_back_empty() {
    let (ns, old) = running();
    lose(&ns, "sts/db", &old);
    ns.run(&database("db")[0]);
    follow(&ns, "### The application came back empty", &[]);
    assert_eq!(volumes(&ns, "db"), old);
}

#[test]
fn renaming_a_statefulset() {
    let ns = auto().namespace().with("trash", "off");
    ns.run(&statefulset("db", 2, "immediate"));
    let old = volumes(&ns, "db");
    follow(&ns, "## Another name", &database("orders"));
    assert_eq!(volumes(&ns, "orders"), old);
}

#[test]
fn moving_an_application_to_another_namespace() {
    let ns = auto().namespace().with("trash", "off");
    ns.run(&statefulset("db", 2, "immediate"));
    let old = volumes(&ns, "db");
    follow(&ns, "## Another namespace", &[statefulset("db", 2, "immediate")]);
    assert_eq!(volumes(&auto().namespace_named(&format!("{}-v2", ns.name)), "db"), old);
}

#[test]
fn looking_at_a_disk_costs_it_neither_its_time_nor_its_name() {
    let (ns, old) = running();
    let labels = ns.get("pvc/data-db-0")["metadata"]["labels"].take();
    lose(&ns, "sts/db", &old);
    ns.holdfast("trash extend pvc/data-db-0 --for 14d").ok();
    let expiry = || {
        text(
            &ns.wait(&format!("kept/{}", old[0]), |view| view["status"]["expiresAt"].is_string())["status"]["expiresAt"],
        )
    };
    let before = text(&ns.holdfast("trash -o json").json()[0]["expiresAt"]);
    follow(&ns, "### Look before you restore", &[]);
    ns.assert_in_trash(&old[0]);
    assert!(expiry()[..19] >= before[..19], "{before}");
    ns.assert_restores("data-db-0", &old[0]);
    assert_eq!(ns.get("pvc/data-db-0")["metadata"]["labels"], labels);
}

#[test]
fn growing() {
    let (ns, set) = (auto().namespace(), disposable_set("db", 2, GROWING));
    ns.kubectl(&format!("apply -f {}", ns.file_of(std::slice::from_ref(&set)))).ok();
    let old = volumes(&ns, "db");
    follow(&ns, "## Grow", &[resized(set, "50Gi")]);
    assert_eq!(volumes(&ns, "db"), old);
    assert_eq!(ns.get("pvc/data-db-1")["status"]["capacity"]["storage"], "50Gi");
}

#[test]
fn moving_a_replica_to_another_node() {
    let ns = auto().namespace();
    let (node, old) = (crate::replace::on_a_node_to_retire(&ns), ["data-db-1", "wal-db-1"].map(|it| ns.volume_of(it)));
    follow(&ns, "## Another node", &[]);
    assert_ne!(ns.wait_phase("pod/db-1", "Running")["spec"]["nodeName"], node);
    old.iter().for_each(|volume| ns.assert_in_trash(volume));
}

fn assert_is_small_and_standard(ns: &Namespace, claim: &str) {
    let spec = ns.get(&format!("pv/{}", ns.volume_of(claim)))["spec"].take();
    assert!(spec["storageClassName"] == "standard" && spec["capacity"]["storage"] == "500Mi", "{spec}");
}

#[test]
fn a_smaller_disk_of_another_class_one_replica_at_a_time() {
    let (ns, old) = running();
    follow(&ns, "### One replica at a time", &[resized(disposable_set("db", 2, "standard"), "500Mi")]);
    ns.wait_ready("sts/db");
    ["data-db-0", "data-db-1"].iter().for_each(|claim| assert_is_small_and_standard(&ns, claim));
    old.iter().for_each(|volume| ns.assert_in_trash(volume));
    assert!(ns.hazards().is_empty());
}

#[test]
fn a_smaller_disk_of_another_class_by_copying() {
    let ns = auto().namespace();
    let old = ns.running_db(1);
    std::thread::scope(|scope| {
        scope.spawn(|| follow(&ns, "### By copying", &[resized(statefulset("db", 1, "standard"), "500Mi")]));
        let copy = wait_for("the Job's pod", || ns.list("pod?labelSelector=job-name%3Dcopy").pop());
        let name = text(&copy["metadata"]["name"]);
        ns.wait_phase(&format!("pod/{name}"), "Running");
        assert_eq!(ns.volume_of("old"), old);
        ns.finish(&name, "Succeeded");
    });
    ns.wait_ready("sts/db");
    assert_is_small_and_standard(&ns, "data-db-0");
    ns.assert_in_trash(&old);
    assert!(ns.hazards().is_empty());
    ns.delete("sts/db").ok();
    ns.wait_gone("pod/db-0");
    let live = ns.volume_of("data-db-0");
    lose(&ns, "pvc/data-db-0", std::slice::from_ref(&live));
    assert_eq!(ns.record_of(&live)["retentionSeconds"], 72 * 3600);
}
