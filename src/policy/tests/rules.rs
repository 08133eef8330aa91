//! A table of cases for each rule, and for the precedence of actions, modes and waivers.

use holdfast_support::manifests::{deployment, disposable_set, job, pinned_to};
use serde_json::json;

use super::objects::*;
use crate::policy::{Change, Reclaim, Verdict};

const DELETE: Change = Change::Delete { orphan: None };
const STRIP: Change = Change::Update { strips_finalizer: true, reclaim: None };
const KUBE_CONTROLLER: &str = "system:kube-controller-manager";

/// `deny claim-needed`, or `allow` if no rule objects.
fn outcome(verdict: &Verdict) -> String {
    let rules = verdict.rules().into_iter().map(|rule| rule.to_string());
    [verdict.decision().to_string()].into_iter().chain(rules).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn check<const N: usize>(subject: &str, change: &Change, cases: [(&str, Objects, &str); N]) {
    for (case, objects, expected) in cases {
        assert_eq!(outcome(&objects.judge("developer", subject, change.clone(), &config(""))), expected, "{case}");
    }
}

fn db() -> Objects {
    Objects::database()
}

fn on_dead_node(objects: Objects) -> Objects {
    objects.remove("node/a").spec(VOLUME, json!({"nodeAffinity": pinned_to("kubernetes.io/hostname", "a")}))
}

fn disposable() -> Objects {
    db().remove(SET).add(SET, disposable_set("db", 1, "fast"))
}

#[test]
fn claim_needed() {
    let web = || Objects::unused_claim().add("deployment/web", deployment("web", "data-db-0"));
    let cron = || {
        Objects::unused_claim()
            .add("cronjob/backup", json!({"spec": {"jobTemplate": {"spec": job("", "data-db-0")["spec"]}}}))
    };
    check(
        CLAIM,
        &DELETE,
        [
            ("a replica's", db(), "deny claim-needed"),
            ("between two pods", db().remove(POD), "deny claim-needed"),
            ("scaled down", db().spec(SET, json!({"replicas": 0})), "allow"),
            ("below the first ordinal", db().spec(SET, json!({"ordinals": {"start": 1}})), "allow"),
            ("its set is going", db().terminate(SET), "allow"),
            ("a Deployment's", web(), "deny claim-needed"),
            ("that, at zero", web().spec("deployment/web", json!({"replicas": 0})), "allow"),
            ("a CronJob's", cron(), "deny claim-needed"),
            ("that, suspended", cron().spec("cronjob/backup", json!({"suspend": true})), "allow"),
            ("on a dead node", on_dead_node(db()), "warn claim-needed"),
            ("a Deployment's, with no data", web().spec(CLAIM, json!({"volumeName": ""})), "warn claim-needed"),
            ("a replica's, with no data", db().spec(CLAIM, json!({"volumeName": ""})), "deny claim-needed"),
            ("already terminating", db().terminate(CLAIM), "allow"),
            ("in a terminating namespace", db().terminate(NAMESPACE), "allow"),
        ],
    );
}

#[test]
fn claim_in_use() {
    let bare = || db().remove(SET).patch(POD, json!({"metadata": {"ownerReferences": []}}));
    let orphaning = db().terminate(SET).patch(SET, json!({"metadata": {"finalizers": ["orphan"]}}));
    let old_template = bare()
        .add("deployment/web", deployment("web", "other"))
        .add("replicaset/web-1", deployment("web", "data-db-0"))
        .spec("replicaset/web-1", json!({"replicas": 0}))
        .owned_by("replicaset/web-1", "deployment/web")
        .owned_by(POD, "replicaset/web-1");
    check(
        CLAIM,
        &DELETE,
        [
            ("a bare pod's", bare(), "deny claim-in-use"),
            ("finished", bare().phase(POD, "Succeeded"), "allow"),
            ("terminating", bare().terminate(POD), "allow"),
            ("its set is gone", db().remove(SET), "allow"),
            ("its set orphans it", orphaning, "deny claim-in-use"),
            ("from an earlier template", old_template, "warn claim-in-use"),
            ("its own owner is gone", bare().owned_by(CLAIM, "job/gone"), "allow"),
            ("on a dead node", on_dead_node(bare()), "warn claim-in-use"),
        ],
    );
}

#[test]
fn claim_terminating() {
    check(
        "pod/new",
        &Change::CreatePod { claims: vec!["data-db-0".into()] },
        [
            ("live", db(), "allow"),
            ("missing", db().remove(CLAIM), "allow"),
            ("terminating", db().terminate(CLAIM), "deny claim-terminating"),
            ("in mode warn", db().terminate(CLAIM).label(NAMESPACE, "mode", "warn"), "warn claim-terminating"),
        ],
    );
}

#[test]
fn volume_bound() {
    let (kept, ahead) = (|| db().keep(|_| ()), || db().keep_with(json!({"ahead": true})));
    check(
        VOLUME,
        &DELETE,
        [
            ("bound", db(), "deny volume-bound"),
            ("its claim is terminating", db().terminate(CLAIM), "allow"),
            ("released", db().release(), "allow"),
            ("in the trash", kept().release(), "deny volume-bound"),
            ("that, approved", kept().release().approve(VOLUME), "allow"),
            ("on a dead node", on_dead_node(db()), "warn volume-bound"),
        ],
    );
    let write = |reclaim| Change::Update { strips_finalizer: false, reclaim: Some(reclaim) };
    check(
        VOLUME,
        &write(Reclaim::Destroy),
        [
            ("kept ahead", ahead(), "warn volume-bound"),
            ("that, with its claim terminating", ahead().terminate(CLAIM), "deny volume-bound"),
            ("that, with its namespace terminating", ahead().terminate(NAMESPACE), "deny volume-bound"),
            ("kept for a deletion that is about to land", kept(), "deny volume-bound"),
            ("in the trash", kept().release(), "deny volume-bound"),
        ],
    );
    check(
        VOLUME,
        &write(Reclaim::Unchanged),
        [
            ("kept ahead", ahead(), "warn volume-bound"),
            ("in the trash, and approved", kept().release().approve(VOLUME), "warn volume-bound"),
            ("with no record", db(), "allow"),
        ],
    );
}

#[test]
fn still_mounted() {
    let stopping = db().phase(POD, "Failed").patch(POD, json!({"metadata": {"deletionGracePeriodSeconds": 30}}));
    for subject in [CLAIM, VOLUME] {
        check(
            subject,
            &STRIP,
            [
                ("running", db(), "deny still-mounted"),
                ("stopping", stopping.clone(), "deny still-mounted"),
                ("finished", db().phase(POD, "Succeeded"), "allow"),
                ("its node is gone", db().remove("node/a"), "allow"),
                ("approved", db().approve(subject), "allow"),
            ],
        );
    }
}

#[test]
fn force_delete() {
    check(
        POD,
        &Change::ForceDelete,
        [
            ("on a Ready node", db(), "warn force-delete"),
            ("on an unready one", db().patch("node/a", json!({"status": {"conditions": []}})), "allow"),
            ("finished", db().phase(POD, "Failed"), "allow"),
            ("with no claim", db().spec(POD, json!({"volumes": []})), "allow"),
        ],
    );
}

#[test]
fn cascade() {
    let retained = || db().spec(VOLUME, json!({"persistentVolumeReclaimPolicy": "Retain"}));
    check(
        NAMESPACE,
        &DELETE,
        [
            ("with a disk", db(), "warn cascade"),
            ("with one that is kept ahead", db().keep_with(json!({"ahead": true})), "warn cascade"),
            ("with a Retain one", retained(), "allow"),
            ("with a snapshot", retained().add("volumesnapshot/nightly", json!({})), "warn cascade"),
        ],
    );
    check(SET, &DELETE, [("it keeps its claims", db(), "allow"), ("it does not", disposable(), "warn cascade")]);
    check(SET, &Change::Delete { orphan: Some(true) }, [("orphaning", disposable(), "allow")]);
    let scale = |replicas| Change::Scale { replicas, start: None, when_scaled: None };
    check(SET, &scale(0), [("down", disposable(), "warn cascade")]);
    check(SET, &scale(2), [("up", disposable(), "allow")]);
}

#[test]
fn protected() {
    let protect = |objects: Objects, labelled: &str| objects.label(labelled, "protect", "true");
    for labelled in [CLAIM, SET, NAMESPACE] {
        for subject in [CLAIM, SET, NAMESPACE] {
            check(subject, &DELETE, [(labelled, protect(disposable(), labelled), "deny protected")]);
        }
    }
    check(SET, &DELETE, [("a set that leaves its protected claim", protect(db(), CLAIM), "allow")]);
    check(SET, &Change::Delete { orphan: Some(true) }, [("orphaning", protect(db(), SET), "allow")]);
    check(
        CLAIM,
        &DELETE,
        [
            ("misspelt", Objects::unused_claim().label(CLAIM, "protect", "yes"), "allow"),
            ("in a terminating namespace", protect(db(), CLAIM).terminate(NAMESPACE), "allow"),
        ],
    );
}

#[test]
fn precedence() {
    let (mode, protected) = (|mode: &str| db().label(NAMESPACE, "mode", mode), || db().label(CLAIM, "protect", "true"));
    let exempt = "exempt: {users: [operator]}";
    for (user, yaml, objects, expected) in [
        ("developer", "", mode("warn"), "warn claim-needed"),
        ("developer", "", mode("audit"), "allow claim-needed"),
        ("developer", "", mode("off"), "allow"),
        ("developer", "", mode("Off"), "deny claim-needed"),
        ("developer", "mode: audit", mode("enforce"), "deny claim-needed"),
        ("developer", "rules: {claim-needed: warn}", db(), "deny claim-in-use claim-needed"),
        ("developer", "rules: {claim-needed: off, claim-in-use: warn}", db(), "warn claim-in-use"),
        ("developer", "", db().approve(CLAIM), "allow"),
        ("operator", exempt, db(), "allow claim-needed"),
        (KUBE_CONTROLLER, "", db(), "deny claim-needed"),
        ("developer", "", protected().approve(CLAIM), "deny protected"),
        ("operator", exempt, protected(), "deny protected"),
        ("developer", "", protected().label(NAMESPACE, "mode", "off"), "deny protected"),
        ("developer", "mode: warn", protected(), "warn protected"),
        ("developer", "mode: warn", protected().label(NAMESPACE, "mode", "enforce"), "deny protected"),
    ] {
        assert_eq!(outcome(&objects.judge(user, CLAIM, DELETE, &config(yaml))), expected, "{user}, {yaml}");
    }
    let set_back = Change::Update { strips_finalizer: false, reclaim: Some(Reclaim::Destroy) };
    assert_eq!(
        outcome(&db().keep(|_| ()).release().judge("operator", VOLUME, set_back, &config(exempt))),
        "deny volume-bound"
    );
    for (subject, change) in [(VOLUME, DELETE), (CLAIM, STRIP), (POD, Change::ForceDelete)] {
        assert_eq!(outcome(&db().judge(KUBE_CONTROLLER, subject, change, &config(""))), "allow");
    }
}

#[test]
fn a_deployer_passes_only_where_a_workload_merely_names_the_claim_and_the_disk_is_kept() {
    const FLUX: &str = "system:serviceaccount:flux-system:kustomize-controller";
    let web = || Objects::unused_claim().add("deployment/web", deployment("web", "data-db-0"));
    let bare = db().remove(SET).patch(POD, json!({"metadata": {"ownerReferences": []}}));
    let of_operator = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "strimzi-cluster-operator"}}});
    for (case, objects, yaml, expected) in [
        ("a Deployment's", web(), "", "warn claim-needed"),
        ("a bare pod's", bare, "", "warn claim-in-use"),
        ("Retain", web().spec(VOLUME, json!({"persistentVolumeReclaimPolicy": "Retain"})), "", "warn claim-needed"),
        ("a replica's", db(), "", "deny claim-needed"),
        ("an operator's", web().patch(CLAIM, of_operator), "", "deny claim-needed"),
        ("protected", web().label(CLAIM, "protect", "true"), "", "deny protected"),
        ("not kept", web().label(CLAIM, "trash", "off"), "", "deny claim-needed"),
        ("no deployers", web(), "deployers: []", "deny claim-needed"),
    ] {
        let verdict = objects.judge(FLUX, CLAIM, DELETE, &config(yaml));
        assert_eq!(outcome(&verdict), expected, "{case}");
        let refusal = verdict.refusal().filter(|_| yaml.is_empty());
        assert!(refusal.is_none_or(|text| text.contains("commit") && !text.contains("kubectl")), "{case}");
    }
    assert_eq!(outcome(&web().judge(FLUX, VOLUME, DELETE, &config(""))), "deny volume-bound");
    let retention = web().judge(FLUX, CLAIM, DELETE, &config("")).disks[0].fate.retention();
    assert_eq!(retention, Some(std::time::Duration::from_hours(1)), "it goes by age");
}

#[test]
fn known_kinds_take_and_want_claims_as_their_operators_do() {
    let (scylla, datacenter) = ("scyllacluster.scylla.scylladb.com/db", "scylladbdatacenter.scylla.scylladb.com/db");
    let under = |resource: &str, fields| db().add(resource, fields).owned_by(SET, resource);
    let protected = under(datacenter, json!({})).add(scylla, json!({})).owned_by(datacenter, scylla);
    let stopped = protected.label(scylla, "protect", "true").spec(SET, json!({"replicas": 0}));
    check(CLAIM, &DELETE, [("two levels above its set", stopped, "deny protected")]);

    let clickhouse = "clickhouseinstallation.clickhouse.altinity.com/db";
    check(clickhouse, &DELETE, [("always", under(clickhouse, json!({})), "warn cascade")]);
    let percona = "perconaxtradbcluster.pxc.percona.com/db";
    let finalizer = json!({"metadata": {"finalizers": ["percona.com/delete-pxc-pvc"]}});
    check(
        percona,
        &DELETE,
        [("if asked", under(percona, finalizer), "warn cascade"), ("if not", under(percona, json!({})), "allow")],
    );

    let named = json!({"claimName": "data-db-0"});
    let ephemeral = json!({"volumes": [{"ephemeral": {"persistentVolumeClaim": named}}]});
    for (kind, spec) in [
        ("virtualmachine", json!({"template": {"spec": ephemeral}})),
        ("virtualmachineinstance", ephemeral.clone()),
        ("virtualmachineinstance", json!({"utilityVolumes": [named]})),
    ] {
        let objects = Objects::unused_claim().add(&format!("{kind}.kubevirt.io/vm"), json!({"spec": spec}));
        check(CLAIM, &DELETE, [(kind, objects, "deny claim-needed")]);
    }
}
