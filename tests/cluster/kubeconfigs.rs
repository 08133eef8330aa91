//! A kubeconfig and an environment that work for kubectl work for Holdfast's commands.

use holdfast_support::process::{Ran, free_port, holdfast_binary, kubernetes};
use holdfast_support::{Namespace, json};

use crate::unguarded;

/// Runs kubectl and then Holdfast with these variables.
fn both_work(ns: &Namespace, variables: &[(&str, &str)]) {
    for (program, arguments) in [(kubernetes("kubectl"), "get pvc"), (holdfast_binary(), "status")] {
        Ran::of(ns.command(program, arguments).envs(variables.iter().copied())).ok();
    }
}

#[test]
fn a_list_of_files_may_name_one_that_is_missing() {
    let ns = unguarded().namespace();
    both_work(&ns, &[("KUBECONFIG", &format!("/missing:{}:", ns.kubeconfig))]);
}

#[test]
fn this_machine_is_reached_without_the_proxy_whatever_the_list_of_exceptions() {
    let (ns, closed) = (unguarded().namespace(), format!("http://127.0.0.1:{}", free_port()));
    both_work(&ns, &[("HTTPS_PROXY", &closed)]);
    both_work(&ns, &[("HTTPS_PROXY", &closed), ("NO_PROXY", "example.com,")]);
}

#[test]
fn a_plugin_is_asked_for_its_token_once() {
    let (ns, plane) = (unguarded().namespace(), &unguarded().plane);
    ns.apply(&json!({"kind": "ServiceAccount", "metadata": {"name": "reader"}}));
    ns.grant("view", &format!("system:serviceaccount:{}:reader", ns.name));
    let version = "client.authentication.k8s.io/v1";
    let answer =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": plane.token(&ns.name, "reader")}});
    let runs = plane.sandbox.write("runs", "");
    let arguments = json!(["-c", r#"echo run >>"$0"; printf %s "$1""#, runs, answer.to_string()]);
    let plugin = json!({"apiVersion": version, "command": "sh", "args": arguments, "interactiveMode": "Never"});
    ns.holdfast(&format!("status --kubeconfig {}", plane.kubeconfig(&plane.url, json!({"exec": plugin}), &ns.name)))
        .ok();
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "run\n");
}
