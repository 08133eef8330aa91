//! Upgrades from earlier releases. Each folder `tests/formats/release-*` has a release's chart, and what its binary
//! wrote.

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

/// Makes a claim, and returns its volume with the patch that gives it this record, as of so many hours ago.
fn claim_for(ns: &Namespace, record: &Value, name: &str, hours_ago: i64) -> (String, Value) {
    let mut entry = serde_json::from_str::<Value>(&text(record)).unwrap()["entry"].take();
    ns.create(&claim(name, &text(&entry["claim"]["spec"]["storageClassName"]))).ok();
    let (volume, then) = (ns.volume_of(name), Timestamp::now() - SignedDuration::from_hours(hours_ago));
    for time in ["/keptAt", "/releasedAt", "/restore/startedAt", "/replace/finishedAt"] {
        entry.pointer_mut(time).into_iter().for_each(|time| *time = json!(then));
    }
    entry.get_mut("rememberedUntil").into_iter().for_each(|time| *time = json!(then + SignedDuration::from_hours(24)));
    let claim = json!({"name": name, "uid": ns.uid(&format!("pvc/{name}")), "spec": {"volumeName": volume}});
    for uid in ["/namespaceUid", "/restore/namespaceUid"] {
        entry.pointer_mut(uid).into_iter().for_each(|uid| *uid = json!(ns.uid(&ns.object())));
    }
    let entry = with(entry, json!({"volumeUid": ns.uid(&format!("pv/{volume}")), "claim": claim}));
    (volume, trash_record(&entry))
}

/// Makes a claim, and gives its volume the old release's record for this state.
fn kept_as(ns: &Namespace, release: &str, state: &str, name: &str, hours_ago: i64) -> String {
    let (volume, patch) = claim_for(ns, &fixture(release, "trash-records.json")[state], name, hours_ago);
    ns.patch(&format!("pv/{volume}"), patch).ok();
    volume
}

/// The same for a claim that is then deleted.
fn released_as(ns: &Namespace, release: &str, state: &str, name: &str) -> String {
    let volume = kept_as(ns, release, state, name, 0);
    ns.delete(&format!("pvc/{name}")).ok();
    ns.wait_phase(&format!("pv/{volume}"), "Released");
    volume
}

/// A kept volume whose KeptVolume has this open request, as the old release stamped it.
fn requested(ns: &Namespace, release: &str, request: &str, name: &str) -> String {
    let volume = released_as(ns, release, "kept", name);
    let mut view = fixture(release, "kept-volumes.json")[request].take();
    let stamp: Value = serde_json::from_str(&text(&view["metadata"]["annotations"]["holdfast.dev/request"])).unwrap();
    let owner = with(
        view["metadata"]["ownerReferences"][0].take(),
        json!({"name": volume, "uid": ns.uid(&format!("pv/{volume}"))}),
    );
    view["metadata"] = json!({"name": volume, "ownerReferences": [owner]});
    let uid = ns.create(&view).ok()["metadata"]["uid"].take();
    let stamp = with(stamp, json!({"uid": uid, "at": Timestamp::now()}));
    ns.annotate(&format!("kept/{volume}"), "holdfast.dev/request", stamp.to_string());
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
fn from_0_3() {
    restores_expires_and_refuses_as_before("0.3.0", &format!("-f {}", of_release("0.3.0", "values.yaml")));
}

#[test]
fn from_0_4() {
    restores_expires_and_refuses_as_before("0.4.0", &format!("-f {}", of_release("0.4.0", "values.yaml")));
}

#[test]
fn what_0_4_marked_protected_was_asked_for_or_was_giving_back_is_honoured() {
    let (cluster, release) = (Cluster::bare(Setup::default()), "0.4.0");
    let (ns, values) = (cluster.namespace_named("shop"), json!({"config": {"trash": {"minRetention": "1s"}}}));
    cluster.prepare(values.clone());
    let (mark, in_mark) = (fixture(release, "mark.json"), "holdfast.dev/covered-record");
    let (marked, patch) = claim_for(&ns, &mark["annotations"][in_mark], "marked", 0);
    let annotations = json!({in_mark: patch["metadata"]["annotations"]["holdfast.dev/trash-record"]});
    ns.patch(&format!("pv/{marked}"), json!({"metadata": {"labels": mark["labels"], "annotations": annotations}})).ok();
    let protected = kept_as(&ns, release, "protected", "protected", 0);
    ns.label("pvc/protected", "holdfast.dev/protect", "true");
    let [restored, purged] =
        [("restore", "restoring"), ("purge", "unwanted")].map(|(request, name)| requested(&ns, release, request, name));
    // A record's time is that of the deletion, so these disks are old enough to come back.
    let [pruned, returning] = [("pruned", "pruned"), ("returning", "data-db-1")].map(|(state, name)| {
        let (volume, patch) = claim_for(&ns, &fixture(release, "trash-records.json")[state], name, -1);
        ns.patch(&format!("pv/{volume}"), patch).ok();
        ns.delete(&format!("pvc/{name}")).ok();
        ns.wait_phase(&format!("pv/{volume}"), "Released");
        volume
    });
    let probe = json!({"metadata": {"name": null, "generateName": "holdfast-check-", "labels": mark["labels"]}});
    eventually("the backstop to be in force", || !ns.create_dry(&with(claim("", ""), probe.clone())).is_ok());
    ns.delete("pvc/marked").ok();

    cluster.install(values);
    ns.wait_destroyed(&purged);
    ns.wait(&format!("kept/{restored}"), |view| view["status"]["state"] == "restoring");
    ns.create(&claim("restoring", "immediate")).ok();
    assert_eq!(ns.volume_of("restoring"), restored);
    ns.assert_restores("marked", &marked);
    assert!(ns.is_kept(&protected) && ns.policy_of(&protected) == "Retain");
    let argo_cd = ns.as_user(crate::gitops::ARGO_CD, &[]);
    argo_cd.apply(&claim("pruned", "immediate"));
    argo_cd.apply(&with(disposable_set("db", 1, "immediate"), json!({"spec": {"ordinals": {"start": 1}}})));
    assert_eq!([ns.volume_of("pruned"), ns.volume_of("data-db-1")], [pruned, returning]);
}

#[test]
fn the_marks_extensions_and_copies_of_secrets_of_0_3_are_honoured() {
    let (cluster, release) = (Cluster::bare(Setup::default()), "0.3.0");
    let (ns, values) = (cluster.namespace_named("shop"), json!({"config": {"trash": {"secrets": true}}}));
    cluster.prepare(values.clone());
    let (mark, records) = (fixture(release, "mark.json"), fixture(release, "trash-records.json"));
    let (in_mark, in_record) = ("holdfast.dev/covered-record", "holdfast.dev/trash-record");
    let sealed = |patch: &Value| patch["metadata"]["annotations"][in_record].clone();
    let (marked, patch) = claim_for(&ns, &mark["annotations"][in_mark], "marked", 0);
    let metadata = json!({"labels": mark["labels"], "annotations": {in_mark: sealed(&patch)}});
    ns.patch(&format!("pv/{marked}"), json!({"metadata": metadata})).ok();
    // A terminating volume that is held keeps its reclaim policy, and has its mark's label beside its record.
    let (held, patch) = claim_for(&ns, &records["held"], "held", 0);
    ns.patch(
        &format!("pv/{held}"),
        with(json!({"metadata": patch["metadata"]}), json!({"metadata": {"labels": mark["labels"]}})),
    )
    .ok();
    let probe = json!({"metadata": {"name": null, "generateName": "holdfast-check-", "labels": mark["labels"]}});
    eventually("the backstop to be in force", || !ns.create_dry(&with(claim("", ""), probe.clone())).is_ok());
    ns.kubectl(&format!("delete pv/{held} pvc/held pvc/marked --wait=false")).ok();

    let [_, displaced, vault] = [("extended", "extended"), ("displaced", "displaced"), ("kept", "vault")]
        .map(|(state, name)| released_as(&ns, release, state, name));
    let longer = requested(&ns, release, "extend", "longer");
    let copy = fixture(release, "secret-copy.json");
    let mut record: Value =
        serde_json::from_str(&text(&copy["metadata"]["annotations"]["holdfast.dev/secret-record"])).unwrap();
    record["disks"]["shop/vault"] = json!(vault);
    let metadata = json!({"uid": null, "resourceVersion": null, "annotations": {"holdfast.dev/secret-record": record.to_string()}});
    ns.within("holdfast").create(&with(copy.clone(), json!({"metadata": metadata}))).ok();

    cluster.install(values);
    ns.wait(&format!("kept/{longer}"), |view| view["spec"].is_null() && view["status"]["refused"] != true);
    ns.grant("edit", "member");
    eventually("the extension to be shown", || {
        ns.list("kept").iter().any(|view| view["status"]["claim"] == "extended")
    });
    ns.holdfast_as("member", "trash purge pvc/extended --yes").fails_with("was extended by an administrator");
    ns.assert_in_trash(&marked);
    ns.holdfast("restore --all --yes").ok();
    assert!(ns.volume_of("marked") == marked && ns.get("pvc/marked")["metadata"]["labels"]["tier"] == "gold");
    assert_eq!(ns.get(&format!("pv/{}", ns.volume_of("held")))["spec"]["csi"]["volumeHandle"], held);
    assert!(ns.is_kept(&displaced) && ns.find("pvc/displaced").is_none());
    let secret = ns.get("secret/db");
    assert_eq!(json!([secret["data"], secret["metadata"]["labels"]]), json!([copy["data"], {"tier": "gold"}]));
}

#[test]
fn what_0_2_kept_ahead_or_was_asked_for_is_honoured() {
    honours_what_was_kept_ahead_or_asked_for("0.2.0");
}

#[test]
fn what_0_3_kept_ahead_or_was_asked_for_is_honoured() {
    honours_what_was_kept_ahead_or_asked_for("0.3.0");
}

fn honours_what_was_kept_ahead_or_asked_for(release: &str) {
    let cluster = Cluster::bare(Setup::default());
    let ns = cluster.namespace_named("shop");
    cluster.prepare(json!({}));
    let [ahead, protected] = ["ahead", "protected"].map(|state| kept_as(&ns, release, state, state, 0));
    ns.label("pvc/protected", "holdfast.dev/protect", "true");
    let [restored, purged] =
        [("restore", "restoring"), ("purge", "unwanted")].map(|(request, name)| requested(&ns, release, request, name));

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
    ns.wait(&format!("kept/{kept}"), |view| view["status"]["keptBy"] == ns.record_of(&kept)["keptBy"]);
    ns.holdfast_as("member", "restore pvc/kept --yes").ok();
    assert_eq!(ns.get("pvc/kept")["metadata"]["labels"]["tier"], "gold");
    ns.holdfast("restore --all --yes").ok();
    // By its time, which is all that a record before 0.4 has, it is from an earlier namespace.
    let said = ns.holdfast("restore pvc/retained --yes").ok().stdout;
    assert_eq!(said.contains("from an earlier namespace of this name"), release < "0.4", "{said}");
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
