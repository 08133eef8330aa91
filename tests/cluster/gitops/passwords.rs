//! Unasked, a restore overwrites only a Secret that was generated again.

use super::*;
use crate::secrets::{NEW, OLD, password, reading, secret};

fn reader() -> Value {
    reading(workload("Deployment", "api", &[]), &["db"])
}

#[test]
fn a_key_that_was_rotated_or_is_declared_is_left_and_the_printed_command_puts_it_back() {
    let cases = ["without being deleted", "Deployment api reads it too", "a Kustomization declares"];
    holdfast_support::in_parallel(cases.len(), cases.len(), |case| {
        let (ns, set) = (cluster().namespace(), reading(disposable_set("db", 3, "immediate"), &["db"]));
        sync(&ns, ARGO_CD, &[secret("db", OLD)]);
        if case == 1 {
            sync(&ns, ARGO_CD, &[reader()]);
        }
        let volumes = pruned_database(&ns, &set);
        if case > 0 {
            prune(&ns, ARGO_CD, "secret/db").ok();
            ns.wait_gone("secret/db");
        }
        sync(&ns, ARGO_CD, &[if case == 2 { of("db", secret("db", NEW)) } else { secret("db", NEW) }, set]);
        assert_is_back(&ns, "data-db-2", &volumes[2]);
        let message = text(&ns.wait_event("SecretLeft")["message"]);
        assert!(password(&ns) == NEW && message.contains(cases[case]), "{message}");
        ns.shell(&format!("{} --yes", message.rsplit_once("all the same: ").unwrap().1)).ok();
        assert_eq!(password(&ns), OLD);
    });
}

#[test]
fn a_charts_password_returns_although_its_diskless_deployment_reads_it_too() {
    let (ns, set) = (cluster().namespace(), reading(disposable_set("db", 3, "immediate"), &["db"]));
    sync(&ns, HELM, &[secret("db", OLD), reader()]);
    let volumes = pruned_database(&ns, &set);
    ["deploy/api", "secret/db"].iter().for_each(|object| drop(prune(&ns, HELM, object).ok()));
    sync(&ns, HELM, &[secret("db", NEW), reader(), set]);
    assert_is_back(&ns, "data-db-0", &volumes[0]);
    assert_eq!(password(&ns), OLD);
}
