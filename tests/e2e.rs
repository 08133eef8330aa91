//! The chart and the image on a real node, from install to uninstall. `make e2e` runs it.

use std::sync::atomic::{AtomicBool, Ordering};

use holdfast_support::api::TESTERS;
use holdfast_support::control_plane::Options;
use holdfast_support::manifests::*;
use holdfast_support::node::{self, Node};
use holdfast_support::process::{Ran, repository};
use holdfast_support::{Cluster, Namespace, Setup, Value, chart, eventually, items, json, pki, resizer, stays, text};

const REPLICAS: &str = "pod?labelSelector=app.kubernetes.io/component%3Dserver";

fn wait_until_guarded(ns: &Namespace) {
    eventually("the Service to answer", || ns.delete_dry("pvc/data-db-0").code == 403);
}

fn release() -> [Value; 2] {
    [claim("data-db-0", "local"), database()]
}

fn helm(home: &Namespace, version: u8, verb: &str, flags: &str) {
    home.helm(version, &format!("{verb} holdfast {} -n holdfast --wait --timeout 3m {flags}", chart::path().display()))
        .ok();
}

/// A pod prints the file that an earlier one left on its volume, or leaves one.
fn database() -> Value {
    let script = "cat /data/file || echo \"written by $POD\" | tee /data/file; trap exit TERM; while :; do sleep 1000 & wait; done";
    let container = json!({
        "name": "db", "image": IMAGE, "command": ["/bin/sh", "-c", script],
        "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    with(statefulset("db", 1, "local"), json!({"spec": {"template": {"spec": {"containers": [container]}}}}))
}

/// A chart that generates a password, and a container that starts only with the one that it has written to its disk.
fn locked_database() -> [Value; 2] {
    let script = "test -e /data/key || echo $PASSWORD >/data/key; \
        test $PASSWORD = $(cat /data/key) || { echo the password is wrong; exit 1; }; \
        echo the password matches; trap exit TERM; while :; do sleep 1000 & wait; done";
    let mut set = database();
    let container = &mut set["spec"]["template"]["spec"]["containers"][0];
    (container["command"][2], container["envFrom"]) = (json!(script), json!([{"secretRef": {"name": "db"}}]));
    let data = json!({"PASSWORD": "{{ randAlphaNum 16 | b64enc }}"});
    [json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": data}), set]
}

#[track_caller]
fn assert_file_is_from(ns: &Namespace, pod: &str) {
    ns.wait_ready("sts/db");
    let log = holdfast_support::wait_for("the pod's log", || {
        Some(ns.kubectl("logs db-0").stdout).filter(|log| log.contains("written by"))
    });
    assert!(log.contains(&format!("written by {pod}")), "{log}");
}

/// Both verdicts are checked: one that fails closed would show as an error, one that fails open as a pod let in.
fn under_steady_requests(ns: &Namespace, disturbance: impl FnOnce()) {
    let is_over = AtomicBool::new(false);
    let requests = || {
        let mut rounds = 0;
        while !is_over.load(Ordering::Relaxed) {
            ns.delete("pvc/data-db-0").refused_by("claim-needed");
            ns.create_dry(&pod("late", &["going"])).refused_by("claim-terminating");
            let mut allowed = ns.delete_dry("pvc/unused");
            // Whether the disk would be kept depends on the scope, which the upgrades change.
            allowed.warnings.retain(|warning| !warning.starts_with("[trash]"));
            allowed.passes_quietly();
            rounds += 1;
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        rounds
    };
    let rounds: u32 = std::thread::scope(|scope| {
        let clients = [scope.spawn(requests), scope.spawn(requests)];
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(disturbance));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        clients.map(|client| client.join().unwrap()).iter().sum()
    });
    println!("     {} requests, none failed", rounds * 3);
    assert!(rounds > 20);
}

fn wait_for_replicas(home: &Namespace) {
    home.wait_ready("deploy/holdfast");
    let wanted = home.get("deploy/holdfast")["spec"]["replicas"].as_u64().unwrap();
    eventually("the old replicas to go", || home.list(REPLICAS).len() as u64 == wanted);
}

fn assert_only_the_backstop_is_left(home: &Namespace) {
    let mine =
        |kind: &&str| home.list(kind).iter().any(|object| text(&object["metadata"]["name"]).contains("holdfast"));
    assert!(!["validating", "mutating"].iter().any(mine));
    let kinds =
        ["secret", "cm", "sa", "pod", "svc", "pdb", "role", "clusterrole", "clusterrolebinding", "flowschema", "level"];
    eventually("everything of Holdfast's to go", || !kinds.iter().any(mine));
}

/// What the steps share. Each builds on the ones before it.
struct Story<'a> {
    cluster: &'a Cluster,
    /// With a database that stays throughout.
    ns: &'a Namespace<'a>,
    /// Holdfast's own.
    home: &'a Namespace<'a>,
    /// With a Helm release that is lost in several ways.
    shop: &'a Namespace<'a>,
    /// The UIDs of the pods that wrote the file in `ns` and in `shop`.
    first: String,
    writer: String,
    /// The volume in `shop`.
    held: String,
}

#[test]
fn from_install_to_uninstall() {
    let cluster = &Cluster::bare(Setup {
        plane: Options { node_address: Some(node::ADDRESS), ..Options::default() },
        ..Setup::default()
    });
    let images = ["holdfast", "busybox"].map(|name| repository().join(format!("dist/{name}-image.tar")));
    let _node = Node::start(&cluster.plane, &[&images[0], &images[1]]);
    let (ns, shop, home) = (&cluster.namespace(), &cluster.namespace(), &Namespace::new(cluster, "holdfast"));
    let (first, writer, held) = Default::default();
    let mut story = Story { cluster, ns, home, shop, first, writer, held };
    story.play(install_and_refuse);
    story.play(uninstall_restore_and_install);
    story.play(restore_and_replace);
    story.play(resize_under_a_writer);
    story.play(restore_a_password);
    story.play(return_by_itself);
    story.play(upgrade_under_load);
    story.play(lose_a_replica);
    story.play(renew_the_certificates);
    story.play(stop_every_replica);
    story.play(restore_what_was_held);
    story.play(adopt_after_losing_the_namespace);
    story.play(uninstall);
    story.play(install_after_an_uninstall);
    story.play(install_with_helm_3);
    story.play(let_the_backstop_end);
}

impl Story<'_> {
    fn play(&mut self, step: impl Fn(&mut Story)) {
        println!("{}", std::any::type_name_of_val(&step));
        step(self);
    }
}

/// One command installs it, and the API server reaches it through its Service.
fn install_and_refuse(story: &mut Story) {
    let Story { ns, home, .. } = *story;
    helm(ns, 4, "install", "--create-namespace");
    ns.run(&database());
    story.first = ns.uid("pod/db-0");
    assert_file_is_from(ns, &story.first);
    ns.delete("pvc/data-db-0").refused_by("claim-needed");
    ns.restart("db-0");
    assert_file_is_from(ns, &story.first);
    home.label(&home.object(), "pod-security.kubernetes.io/enforce", "restricted");
    home.helm(4, "test holdfast").ok();
    ns.holdfast("audit --claim data-db-0 --decision deny").ok().says("[claim-needed]");
}

/// A file survives helm uninstall, restore and helm install.
fn uninstall_restore_and_install(story: &mut Story) {
    let Story { shop, .. } = *story;
    shop.helm_release(4, &release()).ok();
    shop.wait_ready("sts/db");
    story.writer = shop.uid("pod/db-0");
    assert_file_is_from(shop, &story.writer);
    shop.helm(4, "uninstall app").ok();
    shop.wait_gone("pvc/data-db-0");
    shop.holdfast("restore pvc/data-db-0 --yes").ok();
    shop.helm_release(4, &release()).ok();
    assert_file_is_from(shop, &story.writer);
}

/// Restore brings the file back, from a terminating claim and from behind an empty replacement.
fn restore_and_replace(story: &mut Story) {
    let Story { ns, .. } = *story;
    ns.give_up("data-db-0");
    ns.holdfast("restore pvc/data-db-0 --yes").ok();
    assert_file_is_from(ns, &story.first);
    ns.holdfast("replace pvc/data-db-0 --yes").ok();
    ns.wait_ready("sts/db");
    assert_file_is_from(ns, &ns.uid("pod/db-0"));
    ns.holdfast("restore pvc/data-db-0 --yes").ok();
    assert_file_is_from(ns, &story.first);
}

/// A pod keeps writing while its disk grows and its set is made again.
fn resize_under_a_writer(story: &mut Story) {
    let ns = story.cluster.namespace().with("trash", "off");
    let script = "trap exit TERM; n=0; while :; do n=$((n + 1)); echo $n >>/data/count; sleep 0.1; done";
    let mut set = with(database(), json!({"spec": {"volumeClaimTemplates": [claim("data", resizer::GROWING)]}}));
    set["spec"]["template"]["spec"]["containers"][0]["command"][2] = json!(script);
    ns.helm_release(4, std::slice::from_ref(&set)).ok();
    ns.wait_ready("sts/db");
    let file = ns.cluster.disk(&ns.volume_of("data-db-0")).join("count");
    let written = || std::fs::read_to_string(&file).unwrap_or_default().lines().map(String::from).collect::<Vec<_>>();
    eventually("the first line", || !written().is_empty());
    ns.holdfast("resize sts/db --to 2Gi --yes").ok();
    ns.helm_release(4, &[resized(set, "2Gi")]).ok();
    ns.wait_ready("sts/db");
    let so_far = written().len();
    eventually("more lines", || written().len() > so_far + 10);
    // A restart would have begun to count again.
    assert!(written().iter().zip(1..).all(|(line, number)| *line == number.to_string()));
    assert_eq!(ns.get("pvc/data-db-0")["status"]["capacity"]["storage"], "2Gi");
}

/// A generated password comes back with its disk.
fn restore_a_password(story: &mut Story) {
    let Story { cluster, home, .. } = *story;
    helm(home, 4, "upgrade", "--reset-then-reuse-values --set config.trash.secrets=true,config.trash.minRetention=1s");
    wait_for_replicas(home);
    let vault = cluster.namespace();
    let install = || vault.helm_release(4, &locked_database()).ok();
    let says = |what: &str| eventually(what, || vault.kubectl("logs db-0").stdout.contains(what));
    install();
    says("the password matches");
    vault.helm(4, "uninstall app").ok();
    vault.wait_gone("pod/db-0");
    install();
    says("the password is wrong");
    let said = vault.holdfast("restore --all --yes").ok().stdout;
    vault.shell(said.split_once("newer Secret: ").unwrap().1.lines().next().unwrap()).ok();
    says("the password matches");
    vault.holdfast("trash purge --all --yes").ok();
}

/// After a deployer's uninstall, the next install brings the disk and its password back by itself.
fn return_by_itself(story: &mut Story) {
    let Story { cluster, .. } = *story;
    let mut flux = cluster.namespace().with("trash", "all");
    let account = cluster.plane.user("system:serviceaccount:flux-system:helm-controller", &[TESTERS]);
    flux.kubeconfig = cluster.plane.kubeconfig(&cluster.plane.url, account, &flux.name);
    let [secret, set] = locked_database();
    let pruned =
        [secret, with(set, json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}}))];
    let start = || {
        flux.helm_release(4, &pruned).ok();
        eventually("the database to start", || flux.kubectl("logs db-0").stdout.contains("the password matches"));
        flux.volume_of("data-db-0")
    };
    let volume = start();
    flux.helm(4, "uninstall app").ok();
    flux.assert_in_trash(&volume);
    assert_eq!(start(), volume);
    assert_eq!(flux.get("pod/db-0")["status"]["containerStatuses"][0]["restartCount"], 0);
}

/// A rolling upgrade, under the restricted Pod Security level.
fn upgrade_under_load(story: &mut Story) {
    let Story { ns, home, .. } = *story;
    ns.bound_claim("unused");
    ns.terminating_claim("going");
    let before = home.list(REPLICAS);
    under_steady_requests(ns, || {
        helm(home, 4, "upgrade", "--set config.trash.retention=96h --set config.rules.force-delete=off");
        wait_for_replicas(home);
    });
    assert!(before.iter().all(|old| home.find(&format!("pod/{}", text(&old["metadata"]["name"]))).is_none()));
}

/// The loss of a replica, by eviction and by force.
fn lose_a_replica(story: &mut Story) {
    let Story { ns, home, .. } = *story;
    under_steady_requests(ns, || {
        let victim = || text(&home.list(REPLICAS)[0]["metadata"]["name"]);
        let name = victim();
        home.call(
            "POST",
            &format!("pod/{name}/eviction"),
            &json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}),
        )
        .ok();
        home.wait_gone(&format!("pod/{name}"));
        wait_for_replicas(home);
        home.delete(&format!("pod/{}?gracePeriodSeconds=0", victim())).ok();
        stays("it is guarded while the kubelet kills the replica", 6, || ns.delete_dry("pvc/data-db-0").code == 403);
        wait_for_replicas(home);
    });
}

/// A renewal of the CA and of both leaves.
fn renew_the_certificates(story: &mut Story) {
    let Story { ns, home, .. } = *story;
    let ca = || pki::decode(&home.get("secret/holdfast-ca")["data"]["ca.crt"]);
    let trusted =
        || pki::certificates(&pki::decode(&home.get("validating/holdfast")["webhooks"][0]["clientConfig"]["caBundle"]));
    let old = pki::certificates(&ca()).remove(0);
    under_steady_requests(ns, || {
        helm(home, 4, "upgrade", "--set certificates.caLifetime=2m");
        eventually("the old CA to be replaced and dropped", || !trusted().contains(&old));
        wait_for_replicas(home);
    });
}

/// With every replica down.
fn stop_every_replica(story: &mut Story) {
    let Story { cluster, ns, home, shop, .. } = *story;
    helm(home, 4, "upgrade", "--reset-values");
    story.held = shop.volume_of("data-db-0");
    shop.wait_marked(&story.held);
    helm(home, 4, "upgrade", "--set replicas=0");
    wait_for_replicas(home);
    shop.delete(&shop.object()).ok();
    let other = cluster.namespace();
    other.run(&disposable_set("db", 2, "immediate"));
    other.scale("sts/db", 1).ok();
    other.wait_gone("pvc/data-db-1");
    other.delete(&other.object()).ok();
    other.wait_gone(&other.object());
    ns.delete("pvc/unused").fails_closed();
    let runbook = std::fs::read_to_string(repository().join("docs/operations.md")).unwrap();
    ns.shell(runbook.lines().find(|line| line.starts_with("kubectl delete validating")).unwrap()).ok();
    eventually("breaking the glass to lift the refusal", || ns.delete("pvc/unused").is_ok());
    helm(home, 4, "upgrade", "--reset-values");
    wait_until_guarded(ns);
}

/// The disk of a namespace that went meanwhile was held, and comes back.
fn restore_what_was_held(story: &mut Story) {
    let Story { shop, .. } = *story;
    shop.wait_gone(&shop.object());
    shop.assert_restores("data-db-0", &story.held);
    shop.helm_release(4, &release()).ok();
    assert_file_is_from(shop, &story.writer);
}

/// After its namespace was deleted, an install adopts what stayed.
fn adopt_after_losing_the_namespace(story: &mut Story) {
    let Story { ns, home, .. } = *story;
    home.delete(&home.object()).ok();
    home.wait_gone(&home.object());
    helm(ns, 4, "install", "--create-namespace");
    wait_until_guarded(ns);
}

/// Uninstalling leaves nothing but the kept volumes and the backstop.
fn uninstall(story: &mut Story) {
    let Story { ns, home, shop, .. } = *story;
    shop.wait_marked(&story.held);
    home.helm(4, "uninstall holdfast --wait").ok();
    assert_only_the_backstop_is_left(home);
    let trash = ns.holdfast("trash -o json").ok().json();
    let mut claims: Vec<String> = items(&trash).iter().map(|entry| text(&entry["claim"])).collect();
    claims.sort();
    // The disk that a restore displaced, and the one that the backstop held when the glass was broken.
    assert_eq!(claims, ["data-db-0", "unused"]);
}

/// A namespace that goes after the uninstall loses nothing to a new install.
fn install_after_an_uninstall(story: &mut Story) {
    let Story { home, shop, .. } = *story;
    shop.delete(&shop.object()).ok();
    shop.wait_gone(&shop.object());
    helm(home, 4, "install", "");
    shop.assert_restores("data-db-0", &story.held);
    shop.helm_release(4, &release()).ok();
    assert_file_is_from(shop, &story.writer);
    home.helm(4, "test holdfast").ok();
    home.helm(4, "uninstall holdfast --wait").ok();
}

/// An install with Helm 3; then your own certificate, on the host's network.
fn install_with_helm_3(story: &mut Story) {
    let Story { cluster, ns, home, .. } = *story;
    helm(home, 3, "install", "");
    wait_until_guarded(ns);
    ns.bound_claim("unused");
    under_steady_requests(ns, || helm(home, 3, "upgrade", "--set config.trash.scope=off"));
    let certs = cluster.plane.sandbox.path("certs").display().to_string();
    Ran::of(std::process::Command::new(repository().join("certs/generate")).arg(&certs)).ok();
    home.kubectl(&format!("create secret tls own --cert {certs}/tls.crt --key {certs}/tls.key")).ok();
    home.label(&home.object(), "pod-security.kubernetes.io/enforce", json!(null));
    let own = format!(
        "--set certificates.mode=existing,certificates.secretName=own --set-file certificates.caBundle={certs}/ca.crt"
    );
    let own = format!("{own} --set config.trash.retention=30s");
    helm(home, 3, "upgrade", &format!("{own} --set hostNetwork=true,replicas=1,webhook.port=10260,admin.port=10261"));
    wait_for_replicas(home);
    wait_until_guarded(ns);
}

/// With no new install, a disk goes when its time is over.
fn let_the_backstop_end(story: &mut Story) {
    let Story { ns, home, shop, .. } = *story;
    shop.wait_marked(&story.held);
    home.helm(3, "uninstall holdfast --wait").ok();
    assert_only_the_backstop_is_left(home);
    shop.delete(&shop.object()).ok();
    shop.wait_destroyed(&story.held);
    ns.holdfast("backstop lift --yes").ok();
    assert!(home.list("policy").is_empty() && home.list("binding").is_empty());
}
