//! The commands of each alert's runbook, run as docs/monitoring.md prints them.

use holdfast_support::process::repository;
use holdfast_support::{Cluster, Namespace, Setup, json, text};

use crate::cluster;
use crate::restore::replaced_by_an_empty_disk;

const NEED_A_RELEASE: [&str; 2] = ["HoldfastNotRegistered", "HoldfastReadErrors"];

/// Each alert, with the commands in its runbook.
fn runbooks() -> Vec<(String, Vec<String>)> {
    let page = std::fs::read_to_string(repository().join("docs/monitoring.md")).unwrap();
    let runbook = |section: &str| {
        let blocks = section.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let commands = blocks.flat_map(str::lines).map(|line| line.split(" # ").next().unwrap().to_owned());
        (section.lines().next().unwrap().to_owned(), commands.collect())
    };
    page.split("\n### ").skip(1).map(runbook).collect()
}

fn follow(ns: &Namespace, alert: &str) {
    let (_, commands) = runbooks().into_iter().find(|(name, _)| name == alert).unwrap();
    assert!(!commands.is_empty(), "{alert}");
    for command in commands {
        let command = command.replace("-n shop", &format!("-n {}", ns.name));
        // `scan` exits 1 when it finds what the alert is about.
        let may_find = if command.starts_with("holdfast scan") { " || test $? = 1" } else { "" };
        let answer = if command.starts_with("holdfast restore") { "echo y | " } else { "" };
        ns.shell(&format!("cd {}; {answer}{command}{may_find}", repository().display())).ok();
    }
}

#[test]
fn each_runbooks_commands_work_where_its_alert_fires() {
    for (alert, _) in runbooks().iter().filter(|(alert, _)| !NEED_A_RELEASE.contains(&alert.as_str())) {
        let ns = cluster().namespace();
        match alert.as_str() {
            "HoldfastDoomedClaim" => {
                let volume = ns.running_db(1);
                ns.give_up("data-db-0");
                follow(&ns, alert);
                assert_eq!(ns.volume_of("data-db-0"), volume);
            }
            "HoldfastEmptyReplacement" => {
                let (old, _) = replaced_by_an_empty_disk(&ns);
                follow(&ns, alert);
                assert_eq!(ns.volume_of("data-db-0"), old);
            }
            "HoldfastDiskExpiring" => {
                let volume = crate::trash::kept_claim(&ns, "data-db-0");
                follow(&ns, alert);
                assert!(ns.record_of(&volume)["retentionSeconds"].as_u64() >= Some(7 * 86_400));
            }
            _ => {
                ns.running_db(1);
                follow(&ns, alert);
            }
        }
    }
}

#[test]
fn the_runbooks_upgrade_puts_back_the_webhooks_and_a_role_that_was_edited() {
    let cluster = Cluster::bare(Setup::default());
    let ns = cluster.namespace_named("holdfast");
    ns.shell(&format!("cd {}; helm install holdfast charts/holdfast", repository().display())).ok();
    let rules = ns.get("clusterrole/holdfast")["rules"].take();

    let page = std::fs::read_to_string(repository().join("docs/operations.md")).unwrap();
    ns.shell(page.split("```sh\n").nth(1).unwrap().lines().next().unwrap()).ok();
    assert!(ns.find("validating/holdfast").is_none());
    follow(&ns, NEED_A_RELEASE[0]);
    assert_eq!(text(&ns.get("validating/holdfast")["metadata"]["name"]), "holdfast");

    ns.patch("clusterrole/holdfast", json!({"rules": [rules[0]]})).ok();
    follow(&ns, NEED_A_RELEASE[1]);
    assert_eq!(ns.get("clusterrole/holdfast")["rules"], rules);
}
