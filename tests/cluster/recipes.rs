//! Every recipe at the top of docs/trash.md, run as it is printed.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, Value};

use crate::accidents::auto;

/// Runs a recipe. Where it installs the application, that is `app`.
fn follow(ns: &Namespace, heading: &str, app: &[Value]) {
    for line in crate::recipe("trash.md", heading, &ns.name) {
        let line = line.split('#').next().unwrap().replace("app.yaml", &ns.file_of(app));
        ns.shell(&format!("yes | {line}")).ok();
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
    follow(&ns, "### Renaming a StatefulSet", &database("orders"));
    assert_eq!(volumes(&ns, "orders"), old);
}

#[test]
fn moving_an_application_to_another_namespace() {
    let ns = auto().namespace().with("trash", "off");
    ns.run(&statefulset("db", 2, "immediate"));
    let old = volumes(&ns, "db");
    follow(&ns, "### Moving to another namespace", &[statefulset("db", 2, "immediate")]);
    assert_eq!(volumes(&auto().namespace_named(&format!("{}-v2", ns.name)), "db"), old);
}
