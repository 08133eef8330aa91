//! Labels of Holdfast's that do nothing.

use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Setup, eventually, json, server::sum_metric, text};

#[test]
fn setting_one_draws_a_warning_scan_corrects_it_and_no_other_request_is_seen() {
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    let ns = cluster.namespace();
    let reviews = || {
        let metrics = String::from_utf8_lossy(&ns.bytes("/metrics")).into_owned();
        sum_metric(&metrics, "apiserver_admission_webhook_request_total", &["labels.holdfast.dev"])
    };
    let label = |object: &str, label: &str| {
        let (key, value) = label.split_once('=').unwrap();
        ns.patch(object, json!({"metadata": {"labels": {key: value}}}))
    };
    let volume = format!("pv/{}", ns.running_db(1));
    ns.run(&deployment("web", "data-db-0"));
    for (object, effective) in [
        ("pvc/data-db-0", "holdfast.dev/protect=false"),
        ("pvc/data-db-0", "holdfast.example.com/team=db"),
        ("sts/db", "holdfast.dev/protect=true"),
        ("deploy/web", "holdfast.dev/trash=All"),
        (&ns.object(), "holdfast.dev/mode=warn"),
        (&ns.object(), "holdfast.dev/retention=7d"),
        ("pod/db-0", "app.kubernetes.io/name=holdfast"),
    ] {
        label(object, effective).passes_quietly();
    }
    eventually("it to be kept ahead", || ns.is_kept(&volume[3..]));
    assert_eq!(reviews(), 0.0);
    assert!(ns.hazards().is_empty());

    let cases = [
        ("pvc/data-db-0", "holdfast.dev/protect=yes", "its value must be true"),
        ("sts/db", "holdfast.dev/trash=true", "off, auto or all"),
        ("sts/db", "holdfast.io/protect=true", "the key is holdfast.dev/protect"),
        (&ns.object(), "holdfast.dev/mode=Enforce", "enforce, warn, audit or off"),
        (&ns.object(), "holdfast.dev/retension=1d", "the key is holdfast.dev/retention"),
        ("deploy/web", "holdfast.dev/protect=true", "counts only on a claim"),
        ("pod/db-0", "holdfast.dev/mode=off", "counts only on a namespace"),
        (&volume, "holdfast.dev/protect=true", "counts only on a claim"),
    ];
    for (object, ineffective, why) in cases {
        assert!(label(object, ineffective).warns("ineffective-label").contains(why), "{ineffective}");
    }
    let seen = reviews();
    assert!(seen >= cases.len() as f64);
    label("pvc/data-db-0", "tier=gold").passes_quietly();
    assert_eq!(reviews(), seen);

    let hazards = ns.holdfast("scan -A -o json").exits(1).json()["hazards"].as_array().unwrap().clone();
    assert_eq!(hazards.len(), cases.len());
    hazards.iter().for_each(|hazard| drop(ns.shell(&text(&hazard["fix"])).ok()));
    ns.holdfast("scan -A").ok();
    assert_eq!(ns.get("pvc/data-db-0")["metadata"]["labels"]["holdfast.dev/protect"], "true");

    cluster.stop_server();
    label("pvc/data-db-0", "holdfast.dev/protect=yes").passes_quietly();
}
