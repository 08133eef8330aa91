//! An upgrade from what release 0.1.0 left behind. `tests/formats/release-0.1.0` holds its chart, and the records and
//! the CA Secret that its binary wrote.

use holdfast_support::manifests::*;
use holdfast_support::process::repository;
use holdfast_support::{Cluster, Namespace, Setup, Value, chart, eventually, items, json, pki, text};
use jiff::{SignedDuration, Timestamp};

fn of_release(release: &str, file: &str) -> String {
    repository().join(format!("tests/formats/release-{release}/{file}")).display().to_string()
}

fn fixture(release: &str, file: &str) -> Value {
    serde_json::from_str(&std::fs::read_to_string(of_release(release, file)).unwrap()).unwrap()
}

/// Makes a claim, and gives its volume the old release's record for this state, from so many hours ago.
fn kept_as(ns: &Namespace, release: &str, state: &str, name: &str, hours_ago: i64) -> String {
    let mut entry =
        serde_json::from_str::<Value>(&text(&fixture(release, "trash-records.json")[state])).unwrap()["entry"].take();
    ns.create(&claim(name, &text(&entry["claim"]["spec"]["storageClassName"]))).ok();
    let (volume, then) = (ns.volume_of(name), Timestamp::now() - SignedDuration::from_hours(hours_ago));
    for time in ["/keptAt", "/releasedAt", "/restore/startedAt", "/replace/finishedAt"] {
        entry.pointer_mut(time).into_iter().for_each(|time| *time = json!(then));
    }
    entry.get_mut("rememberedUntil").into_iter().for_each(|time| *time = json!(then + SignedDuration::from_hours(24)));
    let claim = json!({"name": name, "uid": ns.uid(&format!("pvc/{name}")), "spec": {"volumeName": volume}});
    let entry = with(entry, json!({"volumeUid": ns.uid(&format!("pv/{volume}")), "claim": claim}));
    ns.patch(&format!("pv/{volume}"), trash_record(&entry)).ok();
    volume
}

#[test]
fn from_0_1() {
    restores_expires_and_refuses_as_before(
        "0.1.0",
        "--set certificates.caLifetime=36500d,config.exempt.users={robot},config.rules.force-delete=off",
    );
}

#[test]
fn from_0_2() {
    restores_expires_and_refuses_as_before("0.2.0", &format!("-f {}", of_release("0.2.0", "values.yaml")));
}

#[test]
fn what_0_2_kept_ahead_or_was_asked_for_is_honoured() {
    let cluster = Cluster::bare(Setup::default());
    let ns = cluster.namespace_named("shop");
    cluster.prepare(json!({}));
    let [ahead, protected] = ["ahead", "protected"].map(|state| kept_as(&ns, "0.2.0", state, state, 0));
    ns.label("pvc/protected", "holdfast.dev/protect", "true");
    let [restored, purged] = [("restore", "restoring"), ("purge", "unwanted")].map(|(request, name)| {
        let volume = kept_as(&ns, "0.2.0", "kept", name, 0);
        ns.delete(&format!("pvc/{name}")).ok();
        ns.wait_phase(&format!("pv/{volume}"), "Released");
        let mut view = fixture("0.2.0", "kept-volumes.json")[request].take();
        let stamp: Value =
            serde_json::from_str(&text(&view["metadata"]["annotations"]["holdfast.dev/request"])).unwrap();
        let owner = with(
            view["metadata"]["ownerReferences"][0].take(),
            json!({"name": volume, "uid": ns.uid(&format!("pv/{volume}"))}),
        );
        view["metadata"] = json!({"name": volume, "ownerReferences": [owner]});
        let uid = ns.create(&view).ok()["metadata"]["uid"].take();
        ns.annotate(
            &format!("kept/{volume}"),
            "holdfast.dev/request",
            with(stamp, json!({"uid": uid, "at": Timestamp::now()})).to_string(),
        );
        volume
    });

    cluster.install(json!({}));
    ns.wait_destroyed(&purged);
    ns.wait(&format!("kept/{restored}"), |view| view["status"]["state"] == "restoring");
    ns.create(&claim("restoring", "immediate")).ok();
    assert_eq!(ns.volume_of("restoring"), restored);
    ns.delete("pvc/ahead").ok();
    ns.assert_restores("ahead", &ahead);
    assert!(ns.is_kept(&protected) && ns.policy_of(&protected) == "Retain");
}

fn restores_expires_and_refuses_as_before(release: &str, values: &str) {
    let cluster = Cluster::bare(Setup::default());
    let (ns, home) = (cluster.namespace_named("shop"), cluster.namespace_named("holdfast"));
    let database = ns.running_db(1);
    let states = [
        ("bound", "bound", 0),
        ("kept", "kept", 0),
        ("kept", "expired", 73),
        ("retained", "retained", 73),
        ("replaced", "replaced", 0),
        ("restoring", "restoring", 0),
    ];
    let [bound, kept, expired, retained, replaced, restoring] =
        states.map(|(state, name, hours)| kept_as(&ns, release, state, name, hours));
    ns.create(&pod("app", &["bound"])).ok();
    ns.wait_phase("pod/app", "Running");
    ns.kubectl("delete pvc bound kept expired retained replaced restoring --wait=false").ok();
    ns.wait_phase(&format!("pv/{restoring}"), "Released");
    ns.patch(&format!("pv/{restoring}"), json!({"spec": {"claimRef": {"uid": null, "resourceVersion": null}}})).ok();

    let secret = home.create(&fixture("0.1.0", "ca-secret.json")).ok();
    home.helm(4, &format!("install holdfast {} {values}", of_release(release, &format!("holdfast-{release}.tgz"))))
        .ok();
    home.helm(4, &format!("upgrade holdfast {} --reset-then-reuse-values", chart::path().display())).ok();
    home.get("binding/holdfast");
    home.wait("crd/keptvolumes.holdfast.dev", |crd| crd["status"]["acceptedNames"]["kind"] == "KeptVolume");

    // The stand-in nodes run no container, so the server is started here, and registered at its own address.
    let short_grace = json!({"config": {"trash": {"minRetention": "1s"}}});
    cluster.prepare(with(home.helm(4, "get values holdfast -o json").ok().json(), short_grace));
    ["validating", "mutating"].iter().for_each(|kind| drop(home.delete(&format!("{kind}/holdfast")).ok()));
    cluster.register(cluster.webhook_port, None);
    let server = cluster.launch(cluster.webhook_port, &[], None);
    server.wait_until_ready();
    cluster.wait_until_reached();
    assert_eq!(home.get("secret/holdfast-ca")["data"], secret["data"]);
    let trusted = pki::decode(&home.get("validating/holdfast")["webhooks"][0]["clientConfig"]["caBundle"]);
    assert_eq!(pki::certificates(&trusted), pki::certificates(&pki::decode(&secret["data"]["ca.crt"])));

    eventually("the refusal", || ns.delete_dry("pvc/data-db-0").message().contains("[claim-needed]"));
    ns.as_user("robot", &[]).delete_dry("pvc/data-db-0").ok();
    ns.delete(&format!("pv/{kept}")).refused_by("volume-bound");
    ns.wait_destroyed(&expired);
    let listed = ns.holdfast("trash -o json").ok().json();
    let states: Vec<String> =
        items(&listed).iter().map(|entry| format!("{} {}", text(&entry["claim"]), text(&entry["state"]))).collect();
    assert_eq!(states, ["bound bound", "kept kept", "replaced kept", "restoring restoring", "retained retained"]);

    ns.grant("edit", "member");
    ns.wait(&format!("kept/{kept}"), |view| view["status"]["keptBy"] == "developer");
    ns.holdfast_as("member", "restore pvc/kept --yes").ok();
    assert_eq!(ns.get("pvc/kept")["metadata"]["labels"]["tier"], "gold");
    ns.holdfast("restore --all --yes").ok();
    // By its time, which is all that an old record has, it is from an earlier namespace.
    ns.holdfast("restore pvc/retained --yes").ok().says("from an earlier namespace of this name");
    for (name, volume, policy) in [
        ("bound", &bound, "Delete"),
        ("kept", &kept, "Delete"),
        ("restoring", &restoring, "Delete"),
        ("retained", &retained, "Retain"),
    ] {
        assert!(ns.volume_of(name) == *volume && ns.policy_of(volume) == policy && ns.has_disk(volume), "{name}");
    }
    ns.assert_in_trash(&replaced);

    ns.shell("kubectl delete sts/db; kubectl delete pvc/data-db-0").ok();
    ns.assert_in_trash(&database);
}
