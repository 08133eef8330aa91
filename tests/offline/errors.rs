//! Bad flags, files and kubeconfigs: one line that names the cause, and exit 2.

use holdfast_support::json;
use holdfast_support::pki::Authority;
use holdfast_support::process::{Ran, Sandbox, free_port};

use crate::holdfast;

#[test]
fn a_bad_config_or_certificate_stops_start_up() {
    let (sandbox, authority) = (Sandbox::default(), Authority::default());
    let serve = |flags: String| Ran::of(&mut holdfast(&sandbox, &format!("serve {flags}")));
    serve(format!("--config {}", sandbox.write("config.yaml", "trash:\n  retension: 1h\n")))
        .fails_with("retension")
        .says("config.yaml");
    serve(format!("--config {}", sandbox.write("config.yaml", "mode: enforced\n"))).fails_with("mode: \"enforced\"");
    let entry = "workloads: [{group: example.com, kind: Widget, claimPaths: ['$.spec[']}]";
    serve(format!("--config {}", sandbox.write("config.yaml", entry))).fails_with("workloads[0].claimPaths[0]");
    serve("--config /missing.yaml".into()).fails_with("/missing.yaml");

    let (identity, other) = (authority.issue(&["a"]), authority.issue(&["b"]));
    let (chain, key) = (sandbox.write("tls.crt", identity.certificate), sandbox.write("tls.key", identity.key));
    serve(format!("--tls-cert /missing.crt --tls-key {key}")).fails_with("/missing.crt");
    serve(format!("--tls-cert {key} --tls-key {key}")).fails_with("tls.key: it holds no PEM certificate");
    serve(format!("--tls-cert {chain} --tls-key {chain}"))
        .fails_with("tls.crt: it holds no unencrypted PEM private key");
    serve(format!("--tls-cert {chain} --tls-key {}", sandbox.write("other.key", other.key)))
        .fails_with("other.key: it does not suit");
    serve(format!("--client-ca {key}")).fails_with("tls.key");
    serve(format!("--tls-cert {chain}")).exits(2).says("--tls-key");
}

#[test]
fn every_command_says_when_there_is_no_cluster() {
    let sandbox = Sandbox::default();
    let cluster = json!({"server": format!("https://127.0.0.1:{}", free_port()), "certificate-authority-data": Authority::default().bundle()});
    let config = json!({
        "current-context": "c", "clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": {}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
    });
    let (unreachable, broken) =
        (sandbox.write("kubeconfig", config.to_string()), sandbox.write("broken", "users: [token: s3cr3t\n  x: ]]"));
    for command in [
        "status",
        "scan",
        "explain pvc/a",
        "approve pvc/a",
        "audit",
        "trash",
        "restore pvc/a",
        "replace pvc/a",
        "resize sts/a --to 1Gi",
        "check",
    ] {
        let run = |flags: &str| Ran::of(&mut holdfast(&sandbox, &format!("{command} {flags}")));
        run("").fails_with("no kubeconfig");
        run("--kubeconfig /missing").fails_with("/missing");
        run(&format!("--kubeconfig {unreachable}")).fails_with("unreachable");
        run(&format!("--kubeconfig {unreachable} --context typo")).fails_with("typo");
        assert!(!run(&format!("--kubeconfig {broken}")).fails_with("kubeconfig").stderr.contains("s3cr3t"));
    }
}

#[test]
fn a_bad_argument_is_reported_before_any_cluster_is_sought() {
    let sandbox = Sandbox::default();
    let run = |arguments: &str| Ran::of(&mut holdfast(&sandbox, arguments));
    for arguments in ["approve data-db-0", "approve pod/a", "approve pvc/a/b", "restore", "trash purge"] {
        run(arguments).fails_with("expected pvc/NAME or pv/NAME");
    }
    run("restore pvc/a --as Not_A_Name").exits(2).says("lower-case");
    run("audit --since yesterday").exits(2).says("expected a time");
    run("audit /missing.log").fails_with("/missing.log");
    for shell in ["bash", "zsh", "fish"] {
        run(&format!("completion {shell}")).ok().says("restore");
    }
}
