//! What the server's own token cannot do, although its RBAC would allow it.

use holdfast_support::api::{Api, Reply};
use holdfast_support::manifests::{deployment, with};
use holdfast_support::{Cluster, Setup, Value, eventually, json};

#[track_caller]
fn assert_is_confined(reply: Reply) {
    assert!(!reply.is_ok() && reply.message().contains("[confined]"), "{}: {}", reply.code, reply.message());
}

fn secret(name: &str, fields: Value) -> Value {
    with(json!({"kind": "Secret", "metadata": {"name": name}}), fields)
}

#[test]
fn the_server_can_make_only_the_writes_that_it_needs_and_nobody_else_is_held_to_that() {
    let cluster = Cluster::guarded(Setup::default(), json!({"trash": {"secrets": true}}));
    let (ns, plane) = (cluster.namespace(), &cluster.plane);
    let server = Api::new(&plane.url, &plane.authority.pem(), &plane.token("holdfast", "holdfast")).within(&ns.name);
    eventually("the policy to be in force", || ns.holdfast("check").stdout.contains("account is confined"));
    let dry = |object: &str| format!("{object}?dryRun=All");

    for configuration in ["validating/holdfast", "mutating/holdfast"] {
        let change = |api: &Api, op: &str, path: &str, value: &Value| {
            let patch = json!([{"op": op, "path": path, "value": value}]);
            api.send("PATCH", &dry(configuration), "application/json-patch+json", &patch)
        };
        let first = ns.get(configuration)["webhooks"][0].take();
        let owner = json!([{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "gone"}]);
        for (op, path, value) in [
            ("add", "/webhooks/-", with(first, json!({"name": "more.example.com"}))),
            ("remove", "/webhooks/0", Value::Null),
            ("add", "/webhooks/0/rules/0/resources/-", json!("secrets")),
            ("remove", "/webhooks/0/matchConditions", Value::Null),
            ("replace", "/webhooks/1/failurePolicy", json!("Fail")),
            ("replace", "/webhooks/0/namespaceSelector", json!({})),
            ("replace", "/webhooks/0/clientConfig/url", json!("https://elsewhere.example.com")),
            ("add", "/metadata/annotations/cert-manager.io~1inject-ca-from", json!("other/ca")),
            ("add", "/metadata/ownerReferences", owner),
        ] {
            assert_is_confined(change(&server, op, path, &value));
            change(&ns, op, path, &value).ok();
        }
        change(&server, "replace", "/webhooks/0/clientConfig/caBundle", &json!("YQ==")).ok();
    }

    let of_account = json!({"annotations": {"kubernetes.io/service-account.name": "default"}});
    let token = secret("token", json!({"type": "kubernetes.io/service-account-token", "metadata": of_account}));
    let copy = secret("copy", json!({"metadata": {"annotations": {"holdfast.dev/secret-record": "{}"}}}));
    let home = server.within("holdfast");
    ns.within("holdfast").create(&secret("other", json!({}))).ok();
    ns.create_dry(&token).ok();
    assert_is_confined(server.create_dry(&token));
    assert_is_confined(server.create_dry(&secret("release", json!({"type": "helm.sh/release.v1"}))));
    assert_is_confined(server.within("kube-system").create_dry(&copy));
    assert_is_confined(home.create_dry(&secret("new", json!({}))));
    assert_is_confined(
        home.patch("secret/other", json!({"metadata": {"annotations": copy["metadata"]["annotations"]}})),
    );
    assert_is_confined(home.delete("secret/other"));
    home.create_dry(&copy).ok();
    server.create_dry(&secret("db", json!({}))).ok();

    let volume = format!("pv/{}", ns.running_db(1));
    ns.create(&with(deployment("web", "none"), json!({"kind": "ReplicaSet", "spec": {"replicas": 0}}))).ok();
    for (object, patch) in [
        ("rs/web/status", json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision": "9"}}})),
        ("pvc/data-db-0", json!({"metadata": {"finalizers": null}})),
        (&volume, json!({"metadata": {"finalizers": null}})),
        (&volume, json!({"spec": {"mountOptions": ["suid"]}})),
        ("sts/db/status", json!({"status": {"readyReplicas": 0, "availableReplicas": 0}})),
        ("sts/db/status", json!({"metadata": {"labels": {"holdfast.dev/protect": "false"}}})),
    ] {
        assert_is_confined(server.patch(&dry(object), patch));
    }

    assert_eq!(cluster.server().metric("registered", &[]), 1.0);
    ns.delete("validating/holdfast").ok();
    eventually("the broken glass to show", || cluster.server().metric("registered", &[]) == 0.0);
    cluster.register(cluster.server().port, Some(&plane.authority.bundle()));
    eventually("the gauge to rise", || cluster.server().metric("registered", &[]) == 1.0);

    ns.delete("binding/holdfast-server").ok();
    eventually("check to notice", || ns.holdfast("check").stderr.contains("account is not confined"));
    ns.delete("clusterrolebinding/holdfast").ok();
    eventually("check to notice", || ns.holdfast("check").stderr.contains("The server may not get"));
}
