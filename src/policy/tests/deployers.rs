//! Who counts as a deployer, and which volumes one may delete.

use holdfast_support::manifests::deployment;
use serde_json::{Value, json};

use super::objects::*;
use crate::model::meta::StringMap;
use crate::model::record::{Restore, SavedClaim};
use crate::model::{Application, Claim, Decision, Record, User, tracking};
use crate::policy::{Request, Verdict};

const TENANT: &str = "system:serviceaccount:shop:tenant";
const FLUX: &str = "system:serviceaccount:flux-system:helm-controller";

fn tracked() -> Value {
    json!({"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": "web"}}})
}

fn impersonated(name: &str) -> User {
    User { has_credentials: false, ..User::named(name) }
}

fn delete(objects: &Objects, user: &User, subject: &str, yaml: &str) -> Verdict {
    let request = Request::deletion(object(subject), subject, user.clone());
    objects.answer(|facts| super::judge_with_disks(&request, facts, &config(yaml), NOW))
}

#[test]
fn an_impersonated_account_is_a_deployer_for_what_flux_or_argo_cd_tracks() {
    let plain = Objects::unused_claim().add("deployment/web", deployment("web", "data-db-0"));
    let of_flux = plain.clone().patch(CLAIM, tracked());
    let of_argo_cd = plain.clone().annotate(CLAIM, json!({"argocd.argoproj.io/tracking-id": "web:/x:y"}));
    for (case, objects, user, yaml, expected) in [
        ("Flux as a tenant", &of_flux, impersonated(TENANT), "", "passes"),
        ("Argo CD as a tenant", &of_argo_cd, impersonated(TENANT), "", "passes"),
        ("what nobody tracks", &plain, impersonated(TENANT), "", "refused"),
        ("the account's own token", &of_flux, User::named(TENANT), "", "refused, and told of deployers"),
        ("a cloud identity", &of_argo_cd, impersonated("argo@example.com"), "", "refused, and told of deployers"),
        ("turned off", &of_flux, impersonated(TENANT), "deployers: []", "refused"),
    ] {
        let found = match delete(objects, &user, CLAIM, yaml).refusal() {
            None => "passes",
            Some(refusal) if refusal.contains("`deployers`") => "refused, and told of deployers",
            Some(_) => "refused",
        };
        assert_eq!(found, expected, "{case}");
    }
}

#[test]
fn the_usual_accounts_are_listed() {
    for (account, is_listed) in [
        ("argocd:argocd-application-controller", true),
        ("openshift-gitops:openshift-gitops-argocd-application-controller", true),
        ("argo:cd-argocd-app-controller", true),
        ("flux:flux-kustomize-controller", true),
        ("shop:flux-applier", true),
        ("kube-system:helm-traefik", true),
        ("shop:helm-pipeline", false),
        ("argocd:argocd-server", false),
    ] {
        assert_eq!(config("").lists_deployer(&format!("system:serviceaccount:{account}")), is_listed, "{account}");
    }
}

#[test]
fn a_deployer_may_delete_a_bound_volume_that_it_declares_as_retain() {
    let retain = json!({"persistentVolumeReclaimPolicy": "Retain"});
    let own = || Objects::database().spec(VOLUME, retain.clone()).patch(VOLUME, tracked());
    let on_mayastor = json!({"hostPath": null, "csi": {"driver": "io.openebs.csi-mayastor", "volumeHandle": "a"}});
    for (case, objects, user, expected) in [
        ("its own", own(), FLUX, Decision::Warn),
        ("a person", own(), "developer", Decision::Deny),
        ("untracked", Objects::database().spec(VOLUME, retain.clone()), FLUX, Decision::Deny),
        ("Delete", Objects::database().patch(VOLUME, tracked()), FLUX, Decision::Deny),
        ("Retain only in the trash", Objects::database().patch(VOLUME, tracked()).keep(|_| ()), FLUX, Decision::Deny),
        ("protected", own().label(SET, "protect", "true"), FLUX, Decision::Deny),
        ("on storage that loses the disk", own().spec(VOLUME, on_mayastor), FLUX, Decision::Deny),
    ] {
        assert_eq!(delete(&objects, &User::named(user), VOLUME, "").decision(), expected, "{case}");
    }
}

#[test]
fn a_restored_object_loses_what_would_have_it_pruned_again() {
    let map = |key: &str| StringMap::from([(key.into(), "x".into()), ("team".into(), "db".into())]);
    let (mut labels, mut annotations) = (map(tracking::INSTANCE), map("configsync.gke.io/resource-id"));
    tracking::untrack(&mut labels, &mut annotations, "x:openshift-gitops-argocd-application-controller");
    assert_eq!(json!(labels), json!({"team": "db"}));
    assert_eq!(json!(annotations), json!({"team": "db", "restore.holdfast.dev/source": "instance x"}));
}

#[test]
fn a_restored_claim_is_its_applications_until_a_deployer_applies_it_again() {
    let flux = json!({"kustomize.toolkit.fluxcd.io/name": "billing", "kustomize.toolkit.fluxcd.io/namespace": "flux"});
    for tracked in [
        json!({"labels": flux}),
        json!({"labels": {tracking::INSTANCE: "billing"}}),
        json!({"annotations": {"argocd.argoproj.io/tracking-id": "billing:x"}}),
    ] {
        let restored_as = |claim: &SavedClaim, name: &str| {
            let restore = Some(Restore { name: name.into(), ..Restore::default() });
            let record = Record { claim: claim.clone(), kept_by: "argocd-server".into(), restore, ..Record::default() };
            SavedClaim::of(&Claim { metadata: record.restored_claim().meta(), ..Claim::default() })
        };
        let source = |claim: &SavedClaim| Application::of(&claim.meta()).source();
        let first = SavedClaim { name: "uploads".into(), ..serde_json::from_value(tracked).unwrap() };
        let mut restored = restored_as(&restored_as(&first, "uploads"), "uploads");
        assert!(source(&first).is_some() && restored != first);
        assert_eq!(source(&restored), source(&first));
        assert_eq!(source(&restored_as(&restored, "copy")), None);

        restored.annotations.insert("argocd.argoproj.io/tracking-id".into(), "wiki:x".into());
        assert_eq!(source(&restored).unwrap(), "Application wiki");
    }
}

#[test]
fn argo_cd_is_told_of_the_tracking_label_that_a_replicas_claim_has_from_its_template() {
    let labelled = || Objects::database().patch(CLAIM, json!({"metadata": {"labels": {tracking::INSTANCE: "shop"}}}));
    let declared = labelled().annotate(CLAIM, json!({"argocd.argoproj.io/tracking-id": "shop:x"}));
    let argo_cd = "system:serviceaccount:argocd:argocd-application-controller";
    for (objects, user, is_told) in [(labelled(), argo_cd, true), (labelled(), FLUX, false), (declared, argo_cd, false)]
    {
        let refusal = delete(&objects, &User::named(user), CLAIM, "").refusal().unwrap();
        assert_eq!(
            refusal.ends_with("kubectl label pvc/data-db-0 -n shop app.kubernetes.io/instance-"),
            is_told,
            "{refusal}"
        );
    }
}
