//! The server's memory when one team deletes workloads that name many large Secrets.

use holdfast_support::manifests::{deployment, with};
use holdfast_support::{Cluster, Setup, eventually, in_parallel, json};

use crate::samples::Samples;

const SECRETS_PER_DEPLOYMENT: usize = 5;

/// The most that a new server holds, in MB.
fn peak(deployments: usize) -> f64 {
    let cluster = Cluster::guarded(Setup::timed(), json!({"trash": {"secrets": true}}));
    let (ns, megabyte) = (cluster.namespace(), "QUFB".repeat(333_333));
    for index in 0..deployments {
        let names = (0..SECRETS_PER_DEPLOYMENT).map(|n| format!("secret-{index}-{n}"));
        let sources: Vec<_> = names.clone().map(|name| json!({"secretRef": {"name": name}})).collect();
        for name in names {
            ns.create(&json!({"kind": "Secret", "metadata": {"name": name}, "data": {"a": megabyte}})).ok();
        }
        let name = format!("app-{index}");
        ns.bound_claim(&name);
        let mut app = with(deployment(&name, &name), json!({"spec": {"replicas": 0}}));
        app["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!(sources);
        ns.create(&app).ok();
    }
    in_parallel(deployments, deployments, |index| ns.delete(&format!("deploy/app-{index}")).ok());
    let server = cluster.server();
    let counted = || server.metric("secret_copies_total", &[]);
    eventually("the server to finish", || {
        let before = counted();
        std::thread::sleep(std::time::Duration::from_secs(5));
        before > 0.0 && counted() == before
    });
    assert_eq!(server.metric("secret_copies_total", &["kept"]), 1.0);
    server.process.memory("VmHWM").expect("the server runs")
}

pub fn run() {
    Samples(vec![peak(8)]).print_against("peak memory, with 40 Secrets of 1 MB in 8 Deployments", "MB", 64.0);
    Samples(vec![peak(80)]).print_against("    and with 400 in 80", "MB", 64.0);
}
