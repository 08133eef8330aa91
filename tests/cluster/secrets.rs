//! Passwords come back with their disks.

use holdfast_support::manifests::*;
use holdfast_support::proxy::Fault;
use holdfast_support::{Cluster, Namespace, Setup, Shared, Value, eventually, in_parallel, items, json, stays, text};

/// `correct-horse` and `battery-staple`, in base 64.
pub const OLD: &str = "Y29ycmVjdC1ob3JzZQ==";
pub const NEW: &str = "YmF0dGVyeS1zdGFwbGU=";

pub fn installed(setup: Setup, trash: Value) -> Cluster {
    let cluster = Cluster::bare(setup);
    let trash = with(json!({"scope": "auto", "secrets": true}), trash);
    cluster.install(json!({"config": {"trash": trash}, "log": {"level": "debug"}}));
    cluster
}

pub fn namespace() -> Namespace<'static> {
    static CLUSTER: Shared = Shared::new(|| installed(Setup::default(), json!({})));
    CLUSTER.get().namespace()
}

pub fn secret(name: &str, password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"password": password}})
}

pub fn reading(mut set: Value, secrets: &[&str]) -> Value {
    let sources: Value = secrets.iter().map(|name| json!({"secretRef": {"name": name}})).collect();
    set["spec"]["template"]["spec"]["containers"][0]["envFrom"] = sources;
    set
}

/// A database whose claim goes with it, or stays.
pub fn app(password: &str, takes_claim: bool) -> [Value; 2] {
    let set = if takes_claim { disposable_set("db", 1, "immediate") } else { statefulset("db", 1, "immediate") };
    [secret("db", password), reading(set, &["db"])]
}

pub fn start(ns: &Namespace, app: &[Value; 2]) -> String {
    ns.create(&app[0]).ok();
    ns.run(&app[1]);
    ns.volume_of("data-db-0")
}

pub fn password(ns: &Namespace) -> String {
    text(&ns.get("secret/db")["data"]["password"])
}

pub fn copies(ns: &Namespace) -> Vec<String> {
    items(&ns.holdfast("trash --secrets -o json").ok().json()).iter().map(|row| text(&row["secret"])).collect()
}

#[test]
fn a_password_comes_back_after_every_ordinary_accident() {
    let accidents = [
        "helm uninstall app",
        "kubectl delete secret/db sts/db",
        "kubectl delete sts/db secret/db",
        "kubectl delete ns/$NS",
    ];
    in_parallel(2 * accidents.len(), 3, |case| {
        let (ns, accident, takes_claim) = (namespace(), accidents[case / 2], case % 2 == 0);
        ns.helm_release(4, &app(OLD, takes_claim)).ok();
        ns.wait_ready("sts/db");
        let volume = ns.volume_of("data-db-0");
        ns.shell(&accident.replace("$NS", &ns.name)).ok();
        if takes_claim || accident.contains("ns/") {
            ns.assert_in_trash(&volume);
        }
        ns.holdfast("trash").ok().says("SECRET");
        ns.holdfast("restore --all --yes").ok().says("create Secret db");
        assert_eq!((password(&ns), ns.volume_of("data-db-0")), (OLD.into(), volume), "{accident}");
    });
}

#[test]
fn the_secret_of_a_deleted_operators_resource_comes_back() {
    let ns = namespace();
    let owner = controlled_by(&ns.custom_resource("Cluster.postgresql.cnpg.io", "pg", json!({})));
    ns.wait_until_collected("Cluster.postgresql.cnpg.io");
    for manifest in [secret("db", OLD), claim("pg-1", "immediate"), pod("pg-1", &["pg-1"])] {
        ns.create(&with(manifest, owner.clone())).ok();
    }
    ns.wait_phase("pod/pg-1", "Running");
    let volume = ns.volume_of("pg-1");
    ns.delete(&format!("{}/pg", ns.custom_path("Cluster.postgresql.cnpg.io"))).ok();
    ns.assert_in_trash(&volume);
    ns.wait_gone("secret/db");
    ns.holdfast("restore --all --yes").ok();
    assert_eq!(password(&ns), OLD);
}

#[test]
fn one_that_was_generated_again_gets_its_old_data_and_the_newer_is_kept() {
    for immutable in [false, true] {
        let ns = namespace();
        start(&ns, &app(OLD, false));
        ns.kubectl("delete sts/db secret/db").ok();
        let [newer, set] = app(NEW, false);
        start(&ns, &[with(newer, json!({"immutable": immutable, "data": {"extra": NEW}})), set]);
        ns.holdfast("restore --all --yes").ok().says("its old data back").says("Restart pod db-0");
        assert_eq!(ns.get("secret/db")["data"], json!({"password": OLD}));

        ns.holdfast("restore --all --yes").ok().says("Nothing to restore");
        ns.holdfast("restore secret/db --yes").ok().says("has the same data");
        assert_eq!(password(&ns), OLD);
        let rows = ns.holdfast("trash --secrets -o json").ok().json();
        let newer = items(&rows).iter().rfind(|row| row["displaced"] == true).unwrap();
        ns.holdfast(&format!("restore secret/db --since {} --yes", text(&newer["keptAt"]))).ok();
        assert_eq!(password(&ns), NEW);
    }
}

#[test]
fn an_old_password_goes_onto_a_later_disk_only_by_name() {
    let ns = namespace();
    let volume = start(&ns, &app(OLD, true));
    ns.kubectl("delete sts/db secret/db").ok();
    ns.assert_in_trash(&volume);
    start(&ns, &app(NEW, true));
    ns.holdfast("restore pvc/data-db-0 --as look --yes").ok().says("may be another application's");
    assert_eq!(password(&ns), NEW);
    ns.holdfast("restore secret/db --yes").ok();
    assert_eq!(password(&ns), OLD);
}

#[test]
fn only_what_a_lasting_disk_depends_on_is_copied() {
    let ns = namespace();
    let pull = json!({"type": "kubernetes.io/dockercfg", "data": {".dockercfg": "e30="}});
    for manifest in
        [secret("unused", OLD), secret("stateless", OLD), secret("scratch", OLD), with(secret("pull", OLD), pull)]
    {
        ns.create(&manifest).ok();
    }
    start(&ns, &[secret("db", OLD), reading(statefulset("db", 1, "immediate"), &["db", "pull"])]);
    ns.run(&reading(workload("Deployment", "web", &[]), &["stateless"]));
    ns.run(&with(
        reading(statefulset("cache", 1, "immediate"), &["scratch"]),
        json!({"metadata": {"labels": {"holdfast.dev/trash": "off"}}}),
    ));
    ns.kubectl("delete secret --all").ok();
    eventually("the copy", || !copies(&ns).is_empty());
    ns.cluster.wait_for_controllers();
    assert!(copies(&ns) == ["db"]);
    ns.holdfast("trash purge secret/db --yes").ok();
    assert!(copies(&ns).is_empty());
}

#[test]
fn a_volumes_deletion_secret_is_kept_even_in_a_namespace_with_no_claim() {
    let (ns, driver) = (namespace(), namespace());
    driver.create(&secret("db", OLD)).ok();
    let volume = crate::trash::kept_claim(&ns, "data");
    crate::trash::name_deletion_secret(&driver, &volume, "db");
    ns.holdfast("trash extend pvc/data --for 1h").ok();
    driver.delete("secret/db").passes_quietly();
    eventually("the copy", || copies(&driver) == ["db"]);
    let said = ns.holdfast("trash purge pvc/data --dry-run").ok().stderr;
    ns.shell(&format!("{} --yes", said.split('`').nth(1).unwrap())).ok();
    assert_eq!(password(&driver), OLD);
}

#[test]
fn a_copy_expires_but_not_before_its_disk() {
    let cluster = installed(Setup::default(), json!({"retention": "3s"}));
    let (ns, lasting) = (cluster.namespace(), cluster.namespace().with("retention", "1h"));
    start(&ns, &app(OLD, false));
    let volume = start(&lasting, &app(OLD, true));
    [&lasting, &ns].into_iter().for_each(|ns| drop(ns.kubectl("delete sts/db secret/db").ok()));
    assert_eq!(cluster.server().metric("secret_copies_total", &["kept"]), 2.0);
    eventually("it to expire", || copies(&ns).is_empty());
    stays("the other is there", 4, || copies(&lasting) == ["db"]);
    lasting.holdfast(&format!("trash purge pv/{volume} --yes")).ok();
    eventually("it to follow its disk", || copies(&lasting).is_empty());
}

#[test]
fn the_data_appears_nowhere_but_in_the_copy() {
    let ns = namespace();
    ns.kubectl(&format!("apply -f {}", ns.file_of(&app(OLD, true)))).ok();
    ns.wait_ready("sts/db");
    let volume = ns.volume_of("data-db-0");
    let mut seen = format!("{:?}", ns.kubectl("delete secret/db sts/db").ok());
    ns.assert_in_trash(&volume);
    start(&ns, &app(NEW, true));
    seen += &ns.kubectl("get pv,kept,events -A -o json").ok().stdout;
    for command in [
        "trash -A",
        "trash --secrets -o json",
        "status -o json",
        "scan",
        "restore --all --yes",
        "trash purge --all --dry-run",
    ] {
        seen += &format!("{:?}", ns.holdfast(command));
    }
    assert_eq!(password(&ns), OLD);
    let server = ns.cluster.server();
    let home = ns.within("holdfast").list("secret").into_iter().map(|mut copy| copy["metadata"].take().to_string());
    seen.extend([server.process.stdout(), server.process.stderr()].into_iter().chain(home));
    assert!(seen.contains("DEBUG") && seen.contains("keep-secret"));
    for data in [OLD, NEW, "correct-horse", "battery-staple"] {
        assert!(!seen.contains(data), "{data}");
    }
}

#[test]
fn a_forged_review_neither_reads_a_secret_nor_plants_one() {
    let ns = namespace();
    start(&ns, &app(OLD, false));
    let forge = |uid: &str| {
        let old = with(secret("db", NEW), json!({"metadata": {"namespace": ns.name, "uid": uid}}));
        let review = with(
            claim_deletion_review(&old),
            json!({"request": {"kind": {"kind": "Secret"}, "resource": {"resource": "secrets"}}}),
        );
        assert_eq!(ns.cluster.server().review("/validate/secrets", &review), json!({"uid": "direct", "allowed": true}));
    };
    forge("guessed");
    ns.cluster.wait_for_controllers();
    assert!(copies(&ns).is_empty());
    forge(&ns.uid("secret/db"));
    eventually("a copy of the real one", || copies(&ns) == ["db"]);
    ns.holdfast("restore secret/db --yes").ok().says("has the same data");
}

#[test]
fn a_namespaces_copies_are_bounded_and_every_miss_is_told_but_its_next_owner_has_room() {
    let (ns, names) = (namespace(), ["a", "b", "c", "d"]);
    let fill = |ns: &Namespace| {
        names[..3].iter().for_each(|name| drop(ns.create(&secret(name, &"QUFB".repeat(200_000))).ok()));
        ns.create(&with(secret("d", OLD), json!({"type": "x".repeat(600_000)}))).ok();
        ns.run(&reading(statefulset("db", 1, "immediate"), &names));
        assert!(ns.delete("sts/db").warns("secrets").ends_with("no room for a copy of Secrets c, d"));
    };
    fill(&ns);
    assert_eq!(copies(&ns), ["a", "b"]);
    assert_eq!(ns.audit().iter().filter(|record| record["rules"][0] == "miss-secret").count(), 2);
    ns.delete(&ns.object()).ok();
    ns.wait_gone(&ns.object());
    fill(&ns.cluster.namespace_named(&ns.name));
    assert_eq!(copies(&ns), ["a", "a", "b", "b"]);
}

#[test]
fn a_secrets_deletion_needs_nothing_of_holdfast() {
    let cluster = installed(crate::behind_proxy(), json!({}));
    let (ns, stateless, server) = (cluster.namespace(), cluster.namespace(), cluster.server());
    start(&ns, &app(OLD, false));
    stateless.create(&secret("db", OLD)).ok();
    let lists = || ["pods", "deployments"].map(|resource| server.requests("list", resource));
    let before = lists();
    stateless.delete("secret/db").passes_quietly();
    assert_eq!((lists(), server.requests("get", "secrets")), (before, 0.0));

    cluster.proxy().inject(|_| Fault::Stall);
    ns.delete("secret/db").passes_quietly();
    eventually("the miss to be counted", || server.metric("secret_copies_total", &["error"]) == 1.0);
    cluster.stop_server();
    ns.create(&secret("db", OLD)).ok();
    ns.delete("secret/db").passes_quietly();
}

#[test]
fn the_secrets_of_a_disks_release_are_copied_even_if_no_pod_with_a_disk_names_them() {
    let ns = namespace();
    ns.create(&secret("brought-along", OLD)).ok();
    ns.create(&secret("unrelated", OLD)).ok();
    let worker = reading(workload("Deployment", "worker", &[]), &["brought-along"]);
    ns.helm_release(4, &[secret("key", OLD), statefulset("db", 1, "immediate"), worker]).ok();
    ns.wait_ready("sts/db");
    ns.shell("helm uninstall app; kubectl delete secret --all").ok();
    assert_eq!(copies(&ns), ["brought-along", "key"]);
}

#[test]
fn a_deletion_that_orphans_the_pods_first_loses_no_password() {
    let ns = namespace();
    let volume = start(&ns, &app(OLD, false));
    ns.kubectl("delete sts/db --cascade=orphan").ok();
    ns.shell("kubectl delete pod/db-0; kubectl delete pvc/data-db-0; kubectl delete secret/db").ok();
    ns.assert_restores("data-db-0", &volume);
    assert_eq!(password(&ns), OLD);
}

#[test]
fn a_secret_that_a_controller_makes_is_left_to_it() {
    let ns = namespace();
    let [made, set] = app(OLD, true);
    let managed = json!({"metadata": {"annotations": {"sealedsecrets.bitnami.com/managed": "true"}}});
    let volume = start(&ns, &[with(made, managed), set]);
    ns.kubectl("delete sts/db secret/db").ok();
    ns.assert_in_trash(&volume);
    ns.holdfast("restore --all --yes").ok().says("a controller makes it from its SealedSecret");
    assert!(ns.find("secret/db").is_none());
}

#[test]
fn a_purge_takes_the_copies_of_its_own_disks_and_no_others() {
    let ns = namespace();
    let volumes = [("db", "prod"), ("preview", "test")].map(|(name, env)| {
        ns.create(&secret(name, OLD)).ok();
        ns.run(&reading(disposable_set(name, 1, "immediate"), &[name]));
        ns.label(&format!("pvc/data-{name}-0"), "env", env);
        ns.volume_of(&format!("data-{name}-0"))
    });
    ns.kubectl("delete sts,secret --all").ok();
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    ns.holdfast("trash purge -l env!=prod --yes").ok();
    assert_eq!(copies(&ns), ["db"]);
    ns.holdfast("trash purge secret/db --yes").ok().says("another kept disk needs it");
    ns.assert_restores("data-db-0", &volumes[0]);
    assert_eq!(password(&ns), OLD);
}
