//! When a new claim gets its old disk by itself.

use holdfast_support::manifests::{claim, deployment, node, pinned_to, statefulset, volume, with, workload};
use serde_json::{Value, from_value, json};

use super::objects::*;
use crate::model::{Claim, Entry, Reason, ReclaimPolicy, Record, User, Volume, keys};
use crate::policy::Change;
use crate::policy::hazards::replacement;
use crate::policy::restore::automatic::{self, Returns};
use crate::policy::restore::handover::{self, HandOver};
use crate::policy::restore::{NewClaim, Stamp};
use crate::policy::trash::Occasion;
use crate::policy::trash::belonging::Belonging;
use crate::policy::trash::fate::{Disk, disk_of};
use crate::policy::trash::lifecycle::{self, Context, Event, Keep, Next, Sharing, Write};

const FLUX: &str = "system:serviceaccount:flux-system:kustomize-controller";
const SET_CONTROLLER: &str = "system:serviceaccount:kube-system:statefulset-controller";
const RETURNS: &str = "returns";

fn labelled(key: &str, value: &str) -> Value {
    json!({"metadata": {"labels": {key: value}}})
}

fn from(kustomization: &str) -> Value {
    let name = labelled("kustomize.toolkit.fluxcd.io/name", kustomization);
    with(name, labelled("kustomize.toolkit.fluxcd.io/namespace", "flux"))
}

fn sized(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

fn shop() -> Objects {
    Objects::default().add(NAMESPACE, json!({})).add("node/a", node("a"))
}

/// Histories of claims. The first disk of the claim `x` is `pv/x`.
impl Objects {
    /// Adds a claim, with this patch, on a new disk that was made at this time.
    fn bound_to(self, name: &str, disk: &str, made_at: i64, patch: Value) -> Self {
        let (short, made) = (format!("pvc/{name}"), json!({"metadata": {"creationTimestamp": seconds(made_at)}}));
        let binding = json!({"spec": {"volumeName": disk}, "status": {"phase": "Bound"}});
        let manifest = [patch, binding, made.clone()].into_iter().fold(claim("", "fast"), with);
        let (asked, uid) = (&manifest["spec"], format!("claim-of-{disk}"));
        let spec = json!({
            "claimRef": {"namespace": "shop", "name": name, "uid": uid}, "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": asked["storageClassName"], "accessModes": asked["accessModes"],
            "capacity": asked["resources"]["requests"],
        });
        let disk_manifest = with(volume(disk, "", ""), with(made, json!({"spec": spec, "status": {"phase": "Bound"}})));
        self.add(&short, manifest)
            .patch(&short, json!({"metadata": {"uid": uid, "annotations": {keys::BOUND_BY_CONTROLLER: "yes"}}}))
            .add(&format!("pv/{disk}"), disk_manifest)
    }

    fn bound(self, name: &str, patch: Value) -> Self {
        self.bound_to(name, name, -3600, patch)
    }

    /// Flux deletes a workload, which leaves its notes.
    fn uninstall(self, workload: &str) -> Self {
        let notes = self.judge(FLUX, workload, Change::Delete { orphan: None }, &config("")).notes;
        let note = |all: Self, (claim, note): &(Claim, _)| {
            all.annotate(&claim.to_ref().short(), crate::model::WorkloadNote::annotations(note))
        };
        notes.iter().fold(self.remove(workload), note)
    }

    /// Flux deletes a claim at this time, and it goes.
    fn prune_at(self, name: &str, time: i64) -> Self {
        let (short, config, now) = (format!("pvc/{name}"), config(""), seconds(time));
        let claim: Claim = self.get(&short);
        let disk = self.answer(|facts| {
            let belonging = Belonging::of(facts, &[&claim], &config, now)?.pop();
            let disk = disk_of(facts, &claim, Occasion::Deletion, &config, now)?.unwrap();
            Ok(Disk { belonging, is_by_deployer: true, ..disk })
        });
        let (retention, volume) = (disk.fate.retention().unwrap_or_default(), disk.volume.clone().unwrap());
        let record = Keep { disk: &disk, retention, by: "tenant", reason: "" }.entry(Context::at(&config, now));
        let write = Write::Save(Record { released_at: Some(now), ..record.unwrap().record });
        let kept = volume.to_ref().short();
        self.patch(&kept, write.patch(&volume, now)).remove(&short).phase(&kept, "Released")
    }

    fn prune(self, names: &[&str]) -> Self {
        names.iter().fold(self, |all, name| all.prune_at(name, -10))
    }

    fn entry(&self, disk: &str) -> Entry {
        Entry::of(&self.get(&format!("pv/{disk}"))).unwrap()
    }

    fn record(self, disk: &str, adjust: impl FnOnce(&mut Record)) -> Self {
        let mut record = self.entry(disk).record;
        adjust(&mut record);
        self.annotate(&format!("pv/{disk}"), json!({keys::TRASH_RECORD: record.encode()}))
    }

    fn hand_over(&self, name: &str, patch: Value, user: &str, yaml: &str) -> HandOver {
        let (short, config) = (format!("pvc/{name}"), config(yaml));
        let claim = Self::default().add(&short, with(claim("", "fast"), patch)).get(&short);
        self.answer(|facts| handover::decide(facts, &claim, &User::named(user), Context::at(&config, NOW)))
    }

    /// The disk that a new claim gets.
    fn given(&self, name: &str, patch: Value, user: &str, yaml: &str) -> Option<String> {
        let HandOver::Give(entry) = self.hand_over(name, patch, user, yaml) else { return None };
        Some(entry.volume.metadata.name)
    }

    /// [`RETURNS`], or why the claim's first disk stays. The hand-over must agree.
    fn outcome(&self, name: &str, patch: Value, user: &str, yaml: &str) -> String {
        let (short, config) = (format!("pvc/{name}"), config(yaml));
        let claim = Self::default().add(&short, with(claim("", "fast"), patch.clone())).get(&short);
        let why = self.answer(|facts| {
            let new = NewClaim::created_by(facts, &claim, &User::named(user), &config)?;
            Returns::new(facts, Context::at(&config, NOW)).why_stays(&self.entry(name), &new)
        });
        assert_eq!(self.given(name, patch, user, yaml).as_deref() == Some(name), why.is_none(), "{why:?}");
        why.map_or(RETURNS.into(), |why| format!("{why:?}"))
    }

    fn promise(&self, disk: &str, yaml: &str) -> String {
        let config = config(yaml);
        let answer =
            self.answer(|facts| Returns::new(facts, Context::at(&config, NOW)).after_revert(&self.entry(disk)));
        answer.map_or_else(|why| format!("{why:?}"), |()| RETURNS.into())
    }

    /// The claim has been made again, and has got its disk back.
    fn returned(self, name: &str) -> Self {
        let metadata = json!({"creationTimestamp": NOW, "annotations": {keys::RESTORED_AT: NOW}});
        let manifest = with(claim("", "fast"), json!({"metadata": metadata, "spec": {"volumeName": name}}));
        self.add(&format!("pvc/{name}"), manifest).annotate(&format!("pv/{name}"), json!({keys::TRASH_RECORD: null}))
    }
}

/// The claim `data` of the Kustomization `billing`, whose disk was an hour old when Flux pruned it.
fn pruned() -> Objects {
    shop().bound("data", from("billing")).prune(&["data"])
}

#[track_caller]
fn assert_is(found: String, expected: &str, case: &str) {
    assert!(found.starts_with(expected), "{case}: {found}");
}

#[test]
fn by_the_deletion_and_the_setting_and_as_it_was_promised() {
    let cluster = json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "pg", "controller": true});
    let record = |adjust: fn(&mut Record)| pruned().record("data", adjust);
    let young = shop().bound_to("data", "data", -60, from("billing")).prune(&["data"]);
    let on_dead_node = pruned().spec("pv/data", json!({"nodeAffinity": pinned_to("kubernetes.io/hostname", "gone")}));
    let hook = |key: &str| {
        shop()
            .bound("data", with(from("billing"), json!({"metadata": {"annotations": {key: "Sync"}}})))
            .prune(&["data"])
    };
    let of_0_4 =
        |record: &mut Record| (record.kept_by, record.by_deployer, record.application) = (FLUX.into(), false, None);
    // With `deployers`, and with `always`.
    for (case, objects, expected) in [
        ("a deployer's", pruned(), [RETURNS; 2]),
        ("a deployer's, as 0.4 kept it", record(of_0_4), [RETURNS; 2]),
        ("a person's", record(|record| record.by_deployer = false), ["NotDeletedByDeployer", RETURNS]),
        ("a failed first install", young, ["TooYoung", RETURNS]),
        ("Retain to begin with", record(|record| record.policy = ReclaimPolicy::Retain), ["Retained", RETURNS]),
        ("labelled off", pruned().label(NAMESPACE, "auto-restore", "off"), ["TurnedOff"; 2]),
        ("in audit mode", pruned().label(NAMESPACE, "mode", "audit"), ["Mode"; 2]),
        ("in off mode", pruned().label(NAMESPACE, "mode", "off"), ["Mode"; 2]),
        ("in warn mode", pruned().label(NAMESPACE, "mode", "warn"), [RETURNS; 2]),
        ("another owner's", record(|record| record.namespace.uid = Some("earlier".into())), ["EarlierNamespace"; 2]),
        ("given up", record(|record| record.given_up = Some("approval".into())), ["GivenUp"; 2]),
        ("displaced", record(|record| *record = record.clone().because(Reason::Displaced)), ["GivenUp"; 2]),
        ("a hook of Argo CD", hook("argocd.argoproj.io/hook"), ["GivenUp"; 2]),
        ("a hook of Helm", hook("helm.sh/hook"), ["GivenUp"; 2]),
        ("expired", record(|record| record.released_at = Some(seconds(-3600))), ["Expired"; 2]),
        ("its volume is terminating", pruned().terminate("pv/data"), ["NotReady"; 2]),
        ("on a dead node", on_dead_node, ["DeadNode"; 2]),
    ] {
        for (yaml, expected) in ["", "trash: {autoRestore: always}"].into_iter().zip(expected) {
            assert_is(objects.outcome("data", from("billing"), FLUX, yaml), expected, case);
            assert_is(objects.promise("data", yaml), expected, case);
        }
    }
    let of_operator = pruned().record("data", |record| record.claim.owners = vec![from_value(cluster).unwrap()]);
    assert_is(of_operator.outcome("data", from("billing"), FLUX, ""), "Initialised", "its operator writes over it");
    assert_is(of_operator.promise("data", ""), "NotCreatedByDeployer", "an operator's");
    assert_is(pruned().outcome("data", from("billing"), FLUX, "trash: {autoRestore: off}"), "TurnedOff", "config");
}

#[test]
fn by_who_creates_the_claim() {
    let velero = with(from("billing"), labelled(keys::VELERO_RESTORE, "nightly"));
    for (user, patch, expected) in [
        ("developer", from("billing"), ["NotCreatedByDeployer", RETURNS]),
        (SET_CONTROLLER, from("billing"), ["NotCreatedByDeployer", RETURNS]),
        ("system:serviceaccount:backup:server", velero, ["BackupTool"; 2]),
        ("system:serviceaccount:stash:stash-enterprise", from("billing"), ["BackupTool"; 2]),
        ("system:serviceaccount:logs:logstash", from("billing"), ["NotCreatedByDeployer", RETURNS]),
    ] {
        let found =
            ["", "trash: {autoRestore: always}"].map(|yaml| pruned().outcome("data", patch.clone(), user, yaml));
        assert_eq!(found, expected, "{user}");
    }
}

#[test]
fn by_whose_the_claim_is_and_what_it_asks_for() {
    let billing = |patch: Value| with(from("billing"), patch);
    let spec = |spec: Value| billing(json!({"spec": spec}));
    let growing = || pruned().add("storageclass/fast", json!({"allowVolumeExpansion": true}));
    let of_instance = labelled("app.kubernetes.io/instance", "billing");
    let named = || shop().bound("data", with(billing(of_instance.clone()), labelled("app", "db"))).prune(&["data"]);
    for (objects, patch, expected) in [
        (pruned(), from("wiki"), "UnknownApplication"),
        (pruned(), json!({}), "UnknownApplication"),
        (named(), with(from("apps"), of_instance.clone()), RETURNS),
        (named(), billing(labelled("app", "wiki")), "OtherApplication"),
        (pruned(), billing(labelled(keys::AUTO_RESTORE, "off")), "ClaimSaysOff"),
        (pruned().label(NAMESPACE, "auto-restore", "off"), billing(labelled(keys::AUTO_RESTORE, "deployers")), RETURNS),
        (pruned(), spec(json!({"volumeName": "other"})), "Particular"),
        (pruned(), spec(json!({"selector": {"matchLabels": {"tier": "gold"}}})), "Particular"),
        (pruned(), spec(json!({"dataSource": {"kind": "VolumeSnapshot"}})), "Particular"),
        (pruned(), spec(json!({"dataSourceRef": {"kind": "VolumeSnapshot"}})), "Particular"),
        (pruned(), spec(json!({"storageClassName": "slow"})), "Misfit"),
        (pruned(), spec(json!({"accessModes": ["ReadWriteMany"]})), "Misfit"),
        (pruned(), spec(json!({"volumeMode": "Block"})), "Misfit"),
        (pruned(), spec(json!({"volumeAttributesClassName": "gold"})), RETURNS),
        (growing(), billing(sized("1Mi")), "Misfit"),
        (growing(), billing(sized("2Gi")), RETURNS),
        (pruned().add("storageclass/fast", json!({})), billing(sized("2Gi")), "Misfit"),
        (pruned(), billing(sized("2Gi")), "Misfit"),
    ] {
        assert_is(objects.outcome("data", patch.clone(), FLUX, ""), expected, &patch.to_string());
    }
}

#[test]
fn a_volumes_name_is_taken_back_if_a_later_webhook_has_changed_the_claim() {
    let HandOver::Give(given) = pruned().hand_over("data", from("billing"), FLUX, "") else { panic!() };
    let waiting = pruned().record("data", |record| *record = given.record.clone());
    let again = |class: &str| with(from("billing"), json!({"spec": {"volumeName": "data", "storageClassName": class}}));
    assert!(matches!(waiting.hand_over("data", again("fast"), FLUX, ""), HandOver::Give(_)));
    assert!(matches!(waiting.hand_over("data", again("slow"), FLUX, ""), HandOver::TakeBack));
    assert!(matches!(waiting.hand_over("data", again("slow"), "developer", ""), HandOver::Nothing));
}

#[test]
fn a_claim_gets_the_last_disk_that_its_name_had_in_its_application() {
    let of_class = |class: &str| with(from("billing"), json!({"spec": {"storageClassName": class}}));
    let shared = with(from("billing"), json!({"spec": {"accessModes": ["ReadWriteMany"]}}));
    let running = |patch: Value| pruned().bound_to("data", "second", -3000, patch);
    for (case, second, supersedes, expected) in [
        ("its own", from("billing"), true, "second"),
        ("a stranger's", from("wiki"), false, "data"),
        ("another class", of_class("slow"), false, "data"),
        ("another access mode", shared, false, "data"),
    ] {
        let (live, gone) = (running(second.clone()), running(second).prune_at("data", -5));
        for objects in [&live, &gone] {
            let by = objects.answer(|facts| automatic::superseding_claim(facts, &objects.entry("data")));
            assert_eq!(by.as_deref(), supersedes.then_some("claim-of-second"), "{case}");
        }
        assert_eq!(gone.given("data", from("billing"), FLUX, "").as_deref(), Some(expected), "{case}");
    }
    let for_good = pruned().record("data", |record| record.superseded_by = Some("claim-of-second".into()));
    assert_eq!(for_good.outcome("data", from("billing"), FLUX, ""), "Superseded");
}

#[test]
fn an_earlier_namespaces_disk_returns_only_under_a_stamp_and_to_its_own_source() {
    let of_instance = labelled("app.kubernetes.io/instance", "billing");
    let earlier = shop().patch(NAMESPACE, from("tenants")).bound("data", with(from("billing"), of_instance.clone()));
    let earlier = earlier.prune(&["data"]).remove(NAMESPACE);
    assert_eq!(earlier.promise("data", ""), RETURNS);
    assert_eq!(pruned().remove(NAMESPACE).promise("data", ""), "EarlierNamespace");

    let again = |source: &str, stamp: Option<&str>| {
        let namespace =
            earlier.clone().add(NAMESPACE, from(source)).patch(NAMESPACE, json!({"metadata": {"uid": "new"}}));
        namespace.annotate(NAMESPACE, json!({keys::EARLIER_NAMESPACES: stamp}))
    };
    let stamp = |objects: Objects| {
        let mut stamp = Stamp::default();
        stamp.see(&objects.get::<crate::model::PartialObject>(NAMESPACE).metadata, &objects.entry("data").record);
        stamp.text()
    };
    assert_eq!([stamp(again("tenants", None)), stamp(again("others", None))], [Some(NAMESPACE.into()), None]);
    let retained = again("tenants", Some(NAMESPACE)).record("data", |record| record.policy = ReclaimPolicy::Retain);
    for (case, objects, patch, expected) in [
        ("stamped", again("tenants", Some(NAMESPACE)), from("billing"), RETURNS),
        ("only labelled", again("tenants", None), from("billing"), "EarlierNamespace"),
        ("stamped for another", again("tenants", Some("other")), from("billing"), "EarlierNamespace"),
        ("stamped by hand", again("others", Some(NAMESPACE)), from("billing"), "EarlierNamespace"),
        ("it has moved", again("tenants", Some(NAMESPACE)), with(from("apps"), of_instance), "EarlierNamespace"),
        ("it has no deadline", retained, from("billing"), "EarlierNamespace"),
    ] {
        assert_eq!(objects.outcome("data", patch, FLUX, "trash: {autoRestore: always}"), expected, "{case}");
    }
}

fn database(replicas: u32, wal: Value) -> Value {
    let templates = json!({"spec": {"volumeClaimTemplates": [claim("data", "fast"), with(claim("wal", "fast"), wal)]}});
    with(with(statefulset("db", replicas, "fast"), from("billing")), templates)
}

/// A set with two templates, once `before` has happened and Flux has pruned it. Replicas 0 to `disks` have disks.
fn pruned_database(replicas: u32, disks: u32, before: impl FnOnce(Objects) -> Objects) -> Objects {
    let names: Vec<String> = (0..disks).flat_map(|n| [format!("data-db-{n}"), format!("wal-db-{n}")]).collect();
    let objects = names.iter().fold(shop().add(SET, database(replicas, json!({}))), |all, it| all.bound(it, json!({})));
    before(objects).uninstall(SET).prune(&names.iter().map(String::as_str).collect::<Vec<_>>())
}

fn reverted(objects: Objects, set: Value) -> Objects {
    objects.add(SET, set).patch(SET, json!({"metadata": {"uid": "again", "creationTimestamp": NOW}}))
}

#[test]
fn a_sets_disks_return_together_or_not_at_all() {
    // The larger set is looked at in another way.
    for replicas in [2, 6] {
        let (usual, same) = (|| pruned_database(replicas, replicas, |all| all), || database(replicas, json!({})));
        let back = || reverted(usual(), same());
        let with_wal = |wal: Value| reverted(usual(), database(replicas, wal));
        let young =
            |all: Objects, disk: &str| all.patch(disk, json!({"metadata": {"creationTimestamp": seconds(-20)}}));
        let unkept = pruned_database(replicas, replicas, |all| all.label("pvc/wal-db-1", "trash", "off"));
        let pending = with(claim("", "fast"), json!({"metadata": {"creationTimestamp": NOW}}));
        let of_0_4 = |all: Objects| all.record("data-db-1", |record| record.group = None);
        for (case, objects, expected) in [
            ("all", back(), RETURNS),
            ("it is young", young(back(), "pv/data-db-1"), RETURNS),
            ("another is past its own deadline", back().record("wal-db-1", |it| it.retention_seconds = 1), RETURNS),
            ("one was never kept", reverted(unkept.remove("pv/wal-db-1"), same()), RETURNS),
            (
                "one was scaled away",
                reverted(pruned_database(replicas, 7, |all| all).remove("pv/wal-db-6"), same()),
                RETURNS,
            ),
            ("it comes back with more replicas", reverted(usual(), database(9, json!({}))), RETURNS),
            ("one is purged", back().remove("pv/wal-db-1"), "MemberMissing(\"wal-db-1\")"),
            ("one is purged, and one is back", back().remove("pv/wal-db-1").returned("data-db-0"), RETURNS),
            ("one was missed", back().bound_to("data-db-0", "empty", 0, json!({})), "MemberReplaced(\"data-db-0\")"),
            ("one was missed, and is Pending", back().add("pvc/wal-db-1", pending), "MemberReplaced(\"wal-db-1\")"),
            ("one is Retain", back().record("wal-db-1", |it| it.policy = ReclaimPolicy::Retain), "MemberStays"),
            ("a template has another class", with_wal(json!({"spec": {"storageClassName": "slow"}})), "MemberStays"),
            ("a template is too large", with_wal(sized("2Gi")), "MemberStays"),
            (
                "or can grow",
                with_wal(sized("2Gi")).add("storageclass/fast", json!({"allowVolumeExpansion": true})),
                RETURNS,
            ),
            ("a template says off", with_wal(labelled(keys::AUTO_RESTORE, "off")), "MemberStays"),
            ("a webhook gave it its class", back().spec("pv/wal-db-0", json!({"storageClassName": "gp3"})), RETURNS),
            ("the set is a stranger's", reverted(usual(), with(same(), from("wiki"))), "UnknownApplication"),
            ("it has no group", of_0_4(back()), RETURNS),
            ("it has no group, and one is purged", of_0_4(back().remove("pv/wal-db-1")), "MemberMissing"),
        ] {
            assert_is(
                objects.outcome("data-db-1", json!({}), SET_CONTROLLER, ""),
                expected,
                &format!("{replicas}: {case}"),
            );
        }
        assert_eq!(usual().promise("data-db-1", ""), RETURNS);
        assert_is(usual().remove("pv/wal-db-1").promise("data-db-1", ""), "MemberMissing", "the promise");
    }
}

#[test]
fn a_deployments_claims_return_together_but_one_that_stayed_counts_as_present() {
    let web = || {
        let claims = shop().bound("data", from("billing")).bound("wal", from("billing"));
        claims.add("deployment/web", workload("Deployment", "web", &["data", "wal"]))
    };
    let backup = json!({"spec": {"jobTemplate": workload("Job", "", &["data", "other", "third"])}});
    let backed_up = web().bound("other", json!({})).bound("third", json!({})).add("cronjob/backup", backup);
    let young = |all: Objects| all.patch("pv/data", json!({"metadata": {"creationTimestamp": seconds(-20)}}));
    let shared = web().patch("pvc/wal", from("platform"));
    for (case, objects, expected) in [
        ("claims first", web().prune(&["wal", "data"]).uninstall("deployment/web"), RETURNS),
        ("one stays", shared.clone().uninstall("deployment/web").prune(&["data"]), RETURNS),
        ("young, beside an old one", young(web()).prune(&["data", "wal"]), RETURNS),
        ("young, beside one that it shares", young(shared).prune(&["data"]), "TooYoung"),
        ("claims first, and one is purged", web().prune(&["wal", "data"]).remove("pv/wal"), "MemberMissing"),
        ("workload first", web().uninstall("deployment/web").prune(&["wal", "data"]).remove("pv/wal"), "MemberMissing"),
        ("one came back empty", web().prune(&["wal", "data"]).bound_to("wal", "new", 0, json!({})), "MemberReplaced"),
        ("a backup names others", backed_up.uninstall("deployment/web").prune(&["data"]).remove("pvc/other"), RETURNS),
    ] {
        assert_is(objects.outcome("data", from("billing"), FLUX, ""), expected, case);
        assert_is(objects.promise("data", ""), expected, case);
    }
    let alone = shop().bound("data", json!({})).add("deployment/web", deployment("web", "data"));
    assert!(alone.judge(FLUX, "deployment/web", Change::Delete { orphan: None }, &config("")).notes.is_empty());
}

#[test]
fn a_disk_stays_if_its_set_now_rules_its_nodes_out() {
    let selecting = |selector: Value| json!({"spec": {"template": {"spec": {"nodeSelector": selector}}}});
    let (zone, host) = (pinned_to("zone", "a"), pinned_to("kubernetes.io/hostname", "a"));
    let (none, pool) = (json!({}), json!({"pool": "db"}));
    for (case, reach, node_labels, before, after, expected) in [
        ("its node is in the pool", &host, json!({"pool": "db"}), &none, &pool, RETURNS),
        ("its node is in another", &host, json!({"pool": "web"}), &none, &pool, "Unreachable"),
        ("its zone has only other pools", &zone, json!({"zone": "a"}), &none, &pool, "Unreachable"),
        ("its own pool has scaled to zero", &zone, json!({"zone": "a"}), &pool, &pool, RETURNS),
        ("its zone has no node", &zone, json!({"zone": "b"}), &none, &pool, RETURNS),
        ("it asks for another zone", &zone, json!({}), &none, &json!({"zone": "b"}), "Unreachable"),
    ] {
        let objects = pruned_database(1, 1, |all| all.patch(SET, selecting(before.clone())))
            .spec("pv/data-db-0", json!({"nodeAffinity": reach}))
            .patch("node/a", json!({"metadata": {"labels": node_labels}}));
        let objects = reverted(objects, with(database(1, json!({})), selecting(after.clone())));
        assert_eq!(objects.outcome("data-db-0", json!({}), SET_CONTROLLER, ""), expected, "{case}");
    }
}

#[test]
fn a_group_has_one_deadline_and_waits_for_its_set() {
    let due = |lasts: u64| {
        let objects = pruned_database(1, 1, |all| all).record("wal-db-0", |record| record.retention_seconds = lasts);
        objects.record("data-db-0", |record| record.retention_seconds = 1)
    };
    let (set, day) = (|| database(1, json!({})), 86_400);
    let overdue = due(1).record("data-db-0", |record| record.released_at = Some(seconds(-day)));
    let given_up = due(900).record("wal-db-0", |record| record.given_up = Some("approval".into()));
    for (case, objects, expected) in [
        ("all are due", due(1), "expires"),
        ("another has moments left", due(30), "waits"),
        ("another has longer", due(900), "is kept for 900"),
        ("that was given up", given_up, "expires"),
        ("its set is back", reverted(due(1), set()), "waits"),
        ("a stranger's set is", reverted(due(1), with(set(), from("wiki"))), "expires"),
        ("its set has no replica", reverted(due(1), database(0, json!({}))), "expires"),
        ("its set has made the claim", reverted(due(1), set()).bound_to("data-db-0", "new", 0, json!({})), "expires"),
        ("its set has been back for too long", reverted(overdue, set()), "expires"),
    ] {
        let (volume, config): (Volume, _) = (objects.get("pv/data-db-0"), config("trash: {retention: 2h}"));
        let mut sharing = Sharing::of([&volume]);
        ["pv/data-db-0", "pv/wal-db-0"].iter().for_each(|disk| sharing.see(&objects.get(disk), &[]));
        let context = Context { sharing: Some(&sharing), ..Context::at(&config, NOW) };
        let found = match objects.answer(|facts| lifecycle::next(facts, &volume, Event::Tick, context)) {
            Next::Write(Write::Destroy(_), _) => "expires".into(),
            Next::Write(Write::Save(record), _) => format!("is kept for {}", record.retention_seconds),
            Next::Wait(_) => "waits".into(),
            other => panic!("{case}: {other:?}"),
        };
        assert_eq!(found, expected, "{case}");
    }
}

#[test]
fn a_new_disk_in_place_of_a_lost_one_is_never_silent() {
    let billing = |patch: Value| with(from("billing"), patch);
    let young = shop().bound_to("data", "data", -60, from("billing")).prune(&["data"]);
    let named = shop().bound("data", labelled("app", "db")).prune(&["data"]);
    let record = |adjust: fn(&mut Record)| pruned().record("data", adjust);
    for (objects, patch, expected) in [
        (pruned(), from("billing"), "hazard: no deployer created the claim, or Holdfast did not see"),
        (record(|it| it.superseded_by = Some("claim-of-new".into())), from("billing"), "hazard: no deployer created"),
        (
            pruned(),
            from("wiki"),
            "hazard: it is from Kustomization flux/billing and the claim from Kustomization flux/wiki",
        ),
        (pruned(), billing(sized("2Gi")), "hazard: the claim asks for 2Gi"),
        (pruned(), billing(labelled(keys::VELERO_RESTORE, "nightly")), "hazard: a backup tool"),
        (record(|it| it.policy = ReclaimPolicy::Retain), from("billing"), "hazard: its volume was Retain"),
        (record(|it| it.namespace.uid = Some("earlier".into())), from("billing"), "private hazard: a later namespace"),
        (pruned(), billing(labelled(keys::AUTO_RESTORE, "off")), "event: the claim is labelled"),
        (named, labelled("app", "wiki"), "event: it is another application's"),
        (young, from("billing"), "event: it lived for less than 15m"),
        (record(|it| it.given_up = Some("approval".into())), from("billing"), "nothing"),
    ] {
        let (objects, config) = (objects.bound_to("data", "new", 0, patch), config(""));
        let (entry, context) = (objects.entry("data"), Context::at(&config, NOW));
        let found = objects.answer(|facts| replacement::check(facts, &entry, &entry.claim(), context)).map(|found| {
            let (private, kind) =
                (if found.is_private { "private " } else { "" }, if found.is_harmless { "event" } else { "hazard" });
            format!("{private}{kind}: {}", found.hazard.outcome.split_once("by itself, as ").unwrap().1)
        });
        assert_is(found.unwrap_or("nothing".into()), expected, "");
    }
}
