//! `holdfast explain`.

use holdfast_support::manifests::*;
use holdfast_support::{items, json, text};

use crate::{cluster, stable, unguarded};

#[test]
fn draws_the_chain_and_agrees_with_the_webhook_on_every_kind() {
    let ns = cluster().namespace();
    let volume = ns.running_db(2);
    ns.running_pod("tool", "scratch");
    ns.create(&pod("backup", &["data-db-0"])).ok();
    ns.wait_phase("pod/backup", "Running");
    ns.create(&claim("unused", "retained")).ok();
    ns.volume_of("unused");
    insta::assert_snapshot!(stable(
        &[
            ns.holdfast("explain pvc/data-db-0").ok().stdout,
            ns.holdfast(&format!("explain {}", ns.object())).ok().stdout
        ]
        .join("\n----\n")
    ));

    for object in
        ["pvc/data-db-1", "pvc/scratch", "pvc/unused", &format!("pv/{volume}"), "pod/db-0", "sts/db", &ns.object()]
    {
        let (explained, real) = (ns.holdfast(&format!("explain {object} -o json")).ok().json(), ns.delete_dry(object));
        let decision = if !real.is_ok() {
            "deny"
        } else if real.warnings.iter().all(|warning| warning.starts_with("[trash]") || warning.starts_with("to undo")) {
            "allow"
        } else {
            "warn"
        };
        assert_eq!(explained["decision"], decision, "{object}");
        assert!(real.message().ends_with(&text(&explained["message"])) || real.is_ok());
        assert!(!items(&explained["chains"]).is_empty());
    }
}

#[test]
fn the_safe_order_passes_without_an_objection() {
    let ns = cluster().namespace();
    let volume = ns.running_db(1);
    ns.label("sts/db", "holdfast.dev/protect", "true");
    ns.label("pvc/data-db-0", "holdfast.dev/protect", "true");
    holdfast_support::eventually("it to be kept ahead", || ns.is_kept(&volume));
    let explained = ns.holdfast("explain sts/db -o json").ok().json();
    for command in items(&explained["safeOrder"]) {
        let said = ns.shell(&text(command)).ok().stderr;
        assert!(said.is_empty() || said.starts_with("Warning: [trash]"), "{said}");
    }
    ns.assert_in_trash(&volume);
}

#[test]
fn uses_the_installed_config_and_the_namespaces_labels() {
    let ns = cluster().namespace().with("trash", "all");
    ns.running_db(1);
    let plane = &cluster().plane;
    let operator = plane.kubeconfig(&plane.url, plane.user(crate::OPERATOR, &["testers"]), &ns.name);
    ns.holdfast(&format!("explain pvc/data-db-0 --kubeconfig {operator}"))
        .ok()
        .says("the user is exempt")
        .says("destroyed after 72h");
    ns.holdfast("explain pvc/typo").fails_with("claim typo does not exist");
    ns.holdfast_as("nobody", "explain pvc/data-db-0").fails_with("forbidden");
}

#[test]
fn names_the_newest_ready_snapshot_and_works_without_holdfast() {
    let ns = unguarded().namespace();
    ns.running_db(1);
    ns.holdfast("explain sts/db").ok().says("Holdfast is not installed");
    for (name, claim, day, ready) in [
        ("old", "data-db-0", 1, true),
        ("best", "data-db-0", 2, true),
        ("unready", "data-db-0", 3, false),
        ("other", "other", 4, true),
    ] {
        let status = json!({"readyToUse": ready, "creationTime": format!("2026-01-0{day}T00:00:00Z")});
        ns.snapshot(name, claim, status);
    }
    ns.holdfast("explain pvc/data-db-0").ok().says("newest ready snapshot: best, 2026-01-02T00:00:00Z");
}

#[test]
fn a_node_is_explained_by_the_disks_that_it_alone_has() {
    let ns = cluster().namespace();
    let (node, there) = ns.own_node("a");
    ns.holdfast(&format!("explain node/{node}")).ok().says("no disk depends on it");
    for (name, class) in [("db", "local"), ("web", "standard")] {
        ns.run(&with(statefulset(name, 1, class), json!({"spec": {"template": {"spec": there}}})));
    }
    let said = ns.holdfast(&format!("explain node/{node}")).ok().says("statefulset/db").says("is lost with it").stdout;
    assert!(!said.contains("web"), "{said}");

    let other = cluster().namespace();
    other.run(&with(statefulset("db", 1, "local"), json!({"spec": {"template": {"spec": there}}})));
    let said = ns.holdfast(&format!("explain node/{node}")).ok().stdout;
    for name in [&ns.name, &other.name] {
        assert!(said.contains(&format!("/{name}\n└─ statefulset/db\n")), "{said}");
    }
}

#[test]
fn the_plugin_prints_commands_that_can_be_typed() {
    let ns = cluster().namespace();
    ns.running_pod("app", "data");
    ns.give_up("data");
    ns.shell("kubectl holdfast scan").exits(1).says("fix: kubectl holdfast restore pvc/data");
    ns.shell("kubectl holdfast trash purge --help").ok().says("  kubectl holdfast trash purge pv/");
    ns.holdfast("scan").says("fix: holdfast restore pvc/data");
}

#[test]
fn the_claim_of_a_parked_database_is_no_orphan() {
    let ns = cluster().namespace();
    ns.running_db(1);
    ns.scale("sts/db", 0).ok();
    ns.wait_gone("pod/db-0");
    let said = ns.holdfast("explain pvc/data-db-0").ok().says("statefulset/db  (parked)").says("uses it again").stdout;
    assert!(!said.contains("kubectl delete"), "{said}");
    ns.holdfast("explain sts/db").ok().says("kubectl delete pvc/data-db-0");
}
