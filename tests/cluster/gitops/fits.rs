//! A claim that comes back changed. Its disk returns if it can serve, and never stops what would have run.

use holdfast_support::proxy::{Fault, patching_webhook};

use super::*;

fn asked(ns: &Namespace, claim: &str) -> Value {
    ns.get(&format!("pvc/{claim}"))["spec"]["resources"]["requests"]["storage"].take()
}

#[test]
fn a_larger_claim_gets_its_disk_only_if_that_can_grow() {
    let (ns, fixed) = (cluster().namespace(), "fixed-size");
    ns.apply(&json!({"kind": "StorageClass", "metadata": {"name": fixed}, "provisioner": "stand-in.test"}));
    let [growing, stuck] = ["immediate", fixed].map(|class| pruned_as(&ns, &claim(class, class)));
    sync(&ns, KUSTOMIZE, &["immediate", fixed].map(|class| sized(claim(class, class), "2Gi")));
    assert_is_back(&ns, "immediate", &growing);
    // A resizer takes up a claim whose capacity is set and is less than its request.
    assert_eq!(ns.get("pvc/immediate")["status"]["capacity"]["storage"], "1Gi");
    assert!(asked(&ns, "immediate") == "2Gi" && ns.volume_of(fixed) != stuck);
    assert!(replacements(&ns).concat().ends_with("the claim asks for 2Gi, and the volume holds 1Gi and cannot grow"));
}

#[test]
fn reverting_a_forced_change_of_access_mode_brings_the_first_disk_back() {
    let ns = cluster().namespace();
    let first = pruned(&ns, "data");
    let second = pruned_as(&ns, &with(claim("data", "immediate"), json!({"spec": {"accessModes": ["ReadWriteMany"]}})));
    sync(&ns, KUSTOMIZE, &[claim("data", "immediate")]);
    assert_is_back(&ns, "data", &first);
    assert!(ns.is_kept(&second) && ns.hazards().is_empty());
}

#[test]
fn what_a_later_webhook_makes_of_the_claim_decides() {
    let set = |path: &str, value: &str| json!([{"op": "add", "path": path, "value": value}]);
    let cases = [
        ("it gives the old class", "pool", set("/spec/storageClassName", "immediate"), true),
        ("it gives another class", "immediate", set("/spec/storageClassName", "pool"), false),
        ("it raises the size", "immediate", set("/spec/resources/requests/storage", "5Gi"), true),
    ];
    holdfast_support::in_parallel(cases.len(), cases.len(), |index| {
        let ((case, class, patch, returns), ns) = (&cases[index], cluster().namespace());
        let (volume, webhook) = (pruned(&ns, "data"), patching_webhook(&cluster().plane, patch.clone()));
        ns.register_later("MutatingWebhookConfiguration", "CREATE", &webhook);
        let (path, value) = (text(&patch[0]["path"]), &patch[0]["value"]);
        eventually("the webhook to be called", || {
            ns.create_dry(&claim("probe", class)).ok().pointer(&path) == Some(value)
        });
        sync(&ns, KUSTOMIZE, &[claim("data", class)]);
        assert_eq!(ns.volume_of("data") == volume, *returns, "{case}");
        eventually("the restore to end", || ns.record_of(&volume)["restore"].is_null());
        assert_eq!(ns.is_kept(&volume), !returns, "{case}");
    });
}

#[test]
fn a_grown_disk_returns_whatever_the_quota_and_is_counted_as_far_as_that_allows() {
    holdfast_support::in_parallel(2, 2, |case| {
        let (ns, set, (quota, expected)) =
            (cluster().namespace(), disposable_set("db", 1, "immediate"), [("2Gi", "1Gi"), ("9Gi", "5Gi")][case]);
        sync(&ns, ARGO_CD, std::slice::from_ref(&set));
        let volume = aged(&ns, "data-db-0");
        ns.patch("pvc/data-db-0", sized(json!({}), "5Gi")).ok();
        ns.patch(&format!("pv/{volume}"), json!({"spec": {"capacity": {"storage": "5Gi"}}})).ok();
        prune(&ns, ARGO_CD, "sts/db").ok();
        ns.assert_in_trash(&volume);
        ns.wait_gone("sts/db");

        ns.set_quota(&format!("requests.storage={quota}"));
        sync(&ns, ARGO_CD, &[set]);
        assert_is_back(&ns, "data-db-0", &volume);
        ns.wait_ready("sts/db");
        assert_eq!(asked(&ns, "data-db-0"), expected);
    });
}

#[test]
fn a_set_that_comes_back_for_another_node_pool_starts_there() {
    let (ns, set) = (cluster().namespace(), disposable_set("db", 3, "local"));
    let volumes = pruned_database(&ns, &set);
    let (_, pool) = ns.own_node("pool");
    sync(&ns, ARGO_CD, &[with(set, json!({"spec": {"template": {"spec": pool}}}))]);
    ns.wait_ready("sts/db");
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    let found = replacements(&ns);
    assert!(found.len() == 3 && found.iter().all(|outcome| outcome.contains("rules its nodes out")), "{found:?}");
}

#[test]
fn a_claim_that_was_given_its_volume_just_before_holdfast_died_is_named_with_a_fix() {
    let cluster = Cluster::guarded(crate::behind_proxy(), json!({"trash": {"minRetention": "1s", "scope": "all"}}));
    let ns = cluster.namespace();
    let volumes = ["by-hand", "by-server"].map(|name| pruned(&ns, name));
    cluster.proxy().inject(|request| if request.contains("claimRef") { Fault::Stall } else { Fault::None });
    sync(&ns, KUSTOMIZE, &["by-hand", "by-server"].map(|name| sized(claim(name, "immediate"), "2Gi")));
    cluster.stop_server();

    let scan = ns.holdfast_after(1, "scan -o json").json();
    let found = items(&scan["hazards"]).iter().find(|found| found["object"]["name"] == "by-hand").unwrap();
    assert_eq!(found["hazard"], "unavailable-volume");
    let uid = ns.uid("pvc/by-hand");
    ns.shell(&format!("{} --yes", text(&found["fix"]))).ok();
    assert_is_back(&ns, "by-hand", &volumes[0]);
    assert_eq!(ns.uid("pvc/by-hand"), uid);

    cluster.proxy().heal();
    cluster.start_server();
    assert_is_back(&ns, "by-server", &volumes[1]);
    assert!(
        text(&ns.wait_event("TrashFinish")["message"]).contains("a password that was generated again will not fit")
    );
}
