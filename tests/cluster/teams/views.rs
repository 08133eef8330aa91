//! KeptVolumes as objects: they appear, stay right, and hold nothing up.

use holdfast_support::process::free_port;
use holdfast_support::{Setup, chart, in_parallel, stays};

use super::*;
use crate::stable;

#[test]
fn kubectl_lists_and_explains_them_and_two_replicas_write_nothing_while_nothing_changes() {
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    let second = cluster.launch(free_port(), &cluster.certificate_flags(), None);
    second.wait_until_ready();
    let team = Team::new(&cluster, "edit");
    let volumes = in_parallel(6, 6, |n| kept_claim(&team, &format!("data-{n}")));
    volumes
        .iter()
        .for_each(|volume| drop(team.wait(&format!("kept/{volume}"), |view| !view["status"]["expiresAt"].is_null())));
    let listed = team.types(&format!("kubectl get keptvolumes {}", volumes[0])).ok().stdout;
    let words: Vec<String> = stable(&listed).split_whitespace().map(String::from).collect();
    assert_eq!(
        words[..13].join(" "),
        "NAME CLAIM SIZE STATE BY KEPT EXPIRES MESSAGE pvc-UID data-0 1Gi kept developer"
    );
    assert_eq!(team.types("holdfast trash -o json").ok().stdout, team.holdfast("trash -o json").ok().stdout);
    team.types("kubectl explain keptvolume.spec.restoreAs").ok().says("Gives the volume");
    assert!(!team.get("kept").to_string().contains("volumeHandle"));

    team.types("holdfast restore pvc/data-1 --yes").ok();
    assert_eq!(team.volume_of("data-1"), volumes[1]);
    let calls = || {
        [&*cluster.server(), &second]
            .map(|server| ["get", "patch", "delete"].map(|verb| server.requests(verb, "keptvolumes")))
    };
    let mut last = calls();
    eventually("the replicas to settle", || {
        stays("both are ready", 2, || second.probe("/readyz") == Some(200));
        std::mem::replace(&mut last, calls()) == last
    });
    stays("neither reads or writes one", 5, || calls() == last);
    cluster.start_server();
    eventually("the new replica's watch", || cluster.server().requests("watch", "keptvolumes") > 0.0);
    stays("a new replica only lists", 2, || calls()[0] == [0.0; 3]);

    // With no server, the commands say so, and a request that is left never takes effect.
    drop(second);
    cluster.stop_server();
    team.types("holdfast restore pvc/data-0 --yes").fails_with("server is not answering");
    team.types("holdfast trash purge pvc/data-0 --yes").fails_with("server is not answering");
    team.api.patch(&format!("kept/{}", volumes[0]), json!({"spec": {"purge": true}})).ok();
    cluster.start_server();
    team.wait(&format!("kept/{}", volumes[0]), |view| text(&view["status"]["message"]).contains("ask again"));
    team.assert_in_trash(&volumes[0]);
}

#[test]
fn deleting_one_its_namespace_its_crd_or_the_chart_destroys_nothing() {
    let cluster = Cluster::bare(Setup::default());
    let admin = cluster.namespace_named("holdfast");
    admin.helm(4, &format!("install holdfast {} --set webhook.failClosed=false", chart::path().display())).ok();
    ["validating", "mutating"].iter().for_each(|kind| drop(admin.delete(&format!("{kind}/holdfast")).ok()));
    cluster.install(json!({}));
    let (team, other) = (Team::new(&cluster, "edit"), Team::new(&cluster, "edit"));
    let volumes = [kept_claim(&team, "data"), kept_claim(&other, "data")];
    let (object, uid) = (format!("kept/{}", volumes[0]), team.view(&volumes[0], "kept")["metadata"]["uid"].clone());
    team.api.patch(&object, json!({"metadata": {"finalizers": ["example.com/stuck"]}})).ok();
    team.api.delete(&object).ok();
    team.wait(&object, |view| view["metadata"]["uid"] != uid && view["status"]["state"] == "kept");

    other.view(&volumes[1], "kept");
    other.delete(&other.object()).ok();
    other.wait_gone(&other.object());
    admin.kubectl("delete crd/keptvolumes.holdfast.dev").ok();
    team.types("holdfast restore pvc/data --yes").fails_with("forbidden");
    cluster.prepare(json!({}));
    cluster.start_server();
    team.view(&volumes[0], "kept");

    let release = json!({"meta.helm.sh/release-name": "holdfast", "meta.helm.sh/release-namespace": "holdfast"});
    admin.patch("crd/keptvolumes.holdfast.dev", json!({"metadata": {"annotations": release}})).ok();
    admin.helm(4, "uninstall holdfast --no-hooks").ok();
    admin.wait_gone("crd/keptvolumes.holdfast.dev");
    assert!(team.find("kept").is_none());
    volumes.iter().for_each(|volume| team.assert_in_trash(volume));
}
