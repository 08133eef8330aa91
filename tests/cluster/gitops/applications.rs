//! A disk returns only to the application that lost it, and only the last disk that it ran on.

use super::*;
use crate::secrets::{NEW, OLD, password, reading, secret};
use crate::waiting::fix;

const TENANT: &str = "system:serviceaccount:shop:tenant";

fn data() -> Value {
    claim("data", "immediate")
}

#[test]
fn a_stranger_that_takes_the_name_gets_neither_the_disk_nor_the_password() {
    let ns = cluster().namespace();
    let app = |name: &str, password: &str| {
        [secret("db", password), data(), reading(deployment(name, "data"), &["db"])].map(|it| of(name, it))
    };
    let remove = |name: &str| {
        let objects = ["pvc/data", &format!("deploy/{name}"), "secret/db"];
        objects.iter().for_each(|object| drop(prune(&ns, HELM, object).ok()));
        objects.iter().for_each(|object| ns.wait_gone(object));
    };
    sync(&ns, HELM, &app("billing", OLD));
    let billing = aged(&ns, "data");
    remove("billing");

    sync(&ns, HELM, &app("wiki", NEW));
    assert!(aged(&ns, "data") != billing && password(&ns) == NEW);
    assert!(
        replacements(&ns)[0].contains("from Kustomization flux/billing and the claim from Kustomization flux/wiki")
    );
    remove("wiki");

    sync(&ns, HELM, &app("billing", OLD));
    assert_is_back(&ns, "data", &billing);
}

#[test]
fn an_application_that_moves_keeps_its_disk_by_its_instance_label() {
    let ns = cluster().namespace();
    let from = |source: &str| labelled(of(source, data()), "app.kubernetes.io/instance", "billing");
    let volume = pruned_as(&ns, &from("apps"));
    assert_eq!(ns.holdfast("trash -o json").ok().json()[0]["returns"], true);
    ns.holdfast(&format!("explain pv/{volume}")).says("it comes back by itself");
    sync(&ns, KUSTOMIZE, &[from("finance")]);
    assert_is_back(&ns, "data", &volume);
    ns.holdfast("explain pvc/data").says("after a prune, it comes back by itself");
}

#[test]
fn velero_is_never_handed_the_newer_disk_and_the_fix_brings_it_back() {
    let ns = cluster().namespace().with("auto-restore", "always");
    let volume = pruned_as(&ns, &of("billing", data()));
    let restored = labelled(of("billing", data()), "velero.io/restore-name", "nightly");
    ns.as_user("system:serviceaccount:backups:server", &[]).create(&restored).ok();
    assert_ne!(ns.volume_of("data"), volume);
    eventually("the server to look", || ns.record_of(&volume)["supersededBy"].is_string());
    assert!(fix(&ns, "empty-replacement").contains("a backup tool created the claim"));
    assert_is_back(&ns, "data", &volume);
}

#[test]
fn a_hook_and_a_claim_that_says_off_start_afresh_and_raise_no_hazard() {
    let ns = cluster().namespace();
    let hook =
        with(claim("hook", "immediate"), json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": "Sync"}}}));
    sync(&ns, ARGO_CD, std::slice::from_ref(&hook));
    let (last_run, old) = (aged(&ns, "hook"), pruned(&ns, "data"));
    assert!(prune(&ns, ARGO_CD, "pvc/hook").warns("trash").contains("does not come back by itself"));
    ns.assert_in_trash(&last_run);

    sync(&ns, ARGO_CD, &[hook]);
    ns.as_user(KUSTOMIZE, &[]).create(&labelled(data(), "holdfast.dev/auto-restore", "off")).passes_quietly();
    assert!(ns.volume_of("hook") != last_run && ns.volume_of("data") != old);
    assert!(text(&ns.wait_event("EmptyReplacement")["message"]).contains("labelled holdfast.dev/auto-restore=off"));
    assert_eq!(ns.hazards(), [Value::Null; 0]);
}

#[test]
fn a_disk_is_superseded_for_good_once_its_application_has_run_on_another() {
    let ns = cluster().namespace();
    let first = pruned(&ns, "data");
    let snapshot = json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "nightly"});
    sync(&ns, KUSTOMIZE, &[with(data(), json!({"spec": {"dataSource": snapshot}}))]);
    let second = ns.volume_of("data");
    eventually("the server to look", || ns.record_of(&first)["supersededBy"].is_string());
    prune(&ns, KUSTOMIZE, "pvc/data").ok();
    ns.assert_in_trash(&second);
    ns.holdfast(&format!("trash purge pv/{second} --yes --wait")).ok();

    assert!(text(&ns.holdfast("trash -o json").ok().json()[0]["staysBecause"]).contains("has run on another disk"));
    sync(&ns, KUSTOMIZE, &[data()]);
    assert_ne!(ns.volume_of("data"), first);
}

#[test]
fn a_retain_volume_is_not_replaced_in_silence() {
    let ns = cluster().namespace();
    sync(&ns, KUSTOMIZE, &[claim("data", "retained")]);
    let volume = aged(&ns, "data");
    assert!(
        prune(&ns, KUSTOMIZE, "pvc/data").warns("trash").contains("does not come back by itself, as its volume was")
    );
    ns.assert_in_trash(&volume);
    sync(&ns, KUSTOMIZE, &[claim("data", "retained")]);
    ns.wait_event("EmptyReplacement");
    assert!(fix(&ns, "empty-replacement").contains("stays, as it is Retain"));
    assert_is_back(&ns, "data", &volume);
}

#[test]
fn flux_prunes_and_reverts_as_a_tenant_whose_own_token_is_a_persons() {
    let ns = cluster().namespace();
    let app = web().map(|it| of("billing", it));
    sync(&ns, TENANT, &app);
    let volume = aged(&ns, "uploads");

    ns.create(&json!({"kind": "ServiceAccount", "metadata": {"name": "pipeline"}})).ok();
    ns.grant("edit", &format!("system:serviceaccount:{}:pipeline", ns.name));
    let token = cluster().plane.token(&ns.name, "pipeline");
    let pipeline = Api::new(&cluster().plane.url, &cluster().plane.authority.pem(), &token).within(&ns.name);
    assert!(pipeline.delete("pvc/uploads").refused_by("claim-needed").contains("add it to `deployers`"));

    assert!(prune(&ns, TENANT, "pvc/uploads").warns("claim-needed").contains("it comes back by itself"));
    prune(&ns, TENANT, "deploy/web").ok();
    ns.assert_in_trash(&volume);
    sync(&ns, TENANT, &app);
    assert_is_back(&ns, "uploads", &volume);
}

#[test]
fn a_chart_drops_its_own_retain_volume_and_the_revert_binds_again() {
    let ns = cluster().namespace();
    let name = format!("{}-files", ns.name);
    let own = with(volume(&name, "", "1Gi"), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    let chart = [own, with(claim("files", ""), json!({"spec": {"volumeName": name}})), deployment("web", "files")];
    let chart = chart.map(|it| labelled(it, "helm.toolkit.fluxcd.io/name", "web"));
    sync(&ns, HELM, &chart);
    ns.wait_ready("deploy/web");

    let objects = [&format!("pv/{name}"), "pvc/files", "deploy/web"];
    assert!(prune(&ns, HELM, objects[0]).warns("volume-bound").contains("a deployer may delete it, as it is Retain"));
    objects[1..].iter().for_each(|object| drop(prune(&ns, HELM, object).ok()));
    objects.iter().for_each(|object| ns.wait_gone(object));
    sync(&ns, HELM, &chart);
    ns.wait_ready("deploy/web");
    assert!(ns.volume_of("files") == name && ns.hazards().is_empty());
}
