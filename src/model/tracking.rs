//! The labels and annotations by which deployers recognise their own objects, and what a restore does to them.

use super::meta::{Meta, StringMap};
use super::names::is_domain;
use super::text::clip;

/// Parts of the label and annotation keys by which Helm, kapp, Argo CD and Flux recognise their own objects.
const MANAGERS: [&str; 6] = [
    "meta.helm.sh/",
    "kapp.k14s.io/",
    "argocd.argoproj.io/",
    ".toolkit.fluxcd.io/",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/instance",
];

/// The beginnings of the annotation keys by which Config Sync recognises its own objects.
const CONFIG_SYNC: [&str; 3] = ["configmanagement.gke.io/", "configsync.gke.io/", "config.k8s.io/owning-inventory"];

/// Argo CD's annotation, whose value begins with the Application's name and a colon.
const ARGO_CD_ID: &str = "argocd.argoproj.io/tracking-id";
const ARGO_CD_INSTANCE: &str = "argocd.argoproj.io/instance";
/// Argo CD went by this label by default before 3.0, and OpenShift GitOps for longer.
pub const INSTANCE: &str = "app.kubernetes.io/instance";
/// Each of these has the key of a name, and then that of its namespace.
const KUSTOMIZATION: [&str; 2] = ["kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace"];
const FLUX_HELM_RELEASE: [&str; 2] = ["helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace"];
const HELM_RELEASE: [&str; 2] = ["meta.helm.sh/release-name", "meta.helm.sh/release-namespace"];
const FLEET_BUNDLE: &str = "objectset.rio.cattle.io/id";
const HOOKS: [&str; 2] = ["argocd.argoproj.io/hook", "helm.sh/hook"];

/// Whether this is one of the keys above.
pub fn is_key(key: &str) -> bool {
    [ARGO_CD_ID, ARGO_CD_INSTANCE, FLEET_BUNDLE].contains(&key)
        || [KUSTOMIZATION, FLUX_HELM_RELEASE, HELM_RELEASE, HOOKS].as_flattened().contains(&key)
}

/// Whether these are the annotations of a hook, which its deployer deletes just before it makes it again.
pub fn is_hook(annotations: &StringMap) -> bool {
    HOOKS.iter().any(|key| annotations.contains_key(*key))
}

/// Whether a Kustomization applies the object with these labels.
pub fn is_kustomized(labels: &StringMap) -> bool {
    labels.contains_key(KUSTOMIZATION[0])
}

/// An object's *source*: the unit that it was applied with, such as `Kustomization flux-system/billing`. Fleet installs
/// through Helm, and an object keeps Helm's annotations when another deployer adopts it, so Helm comes late.
pub fn source_of(object: &Meta) -> Option<String> {
    let qualified = |map: &StringMap, [name, namespace]: [&str; 2]| {
        Some(format!("{}/{}", map.get(namespace).map_or("", String::as_str), map.get(name)?))
    };
    let application = object.annotation(ARGO_CD_ID).and_then(|id| id.split(':').next());
    let candidates = [
        ("Application", application.or(object.label(ARGO_CD_INSTANCE)).map(String::from)),
        ("Kustomization", qualified(&object.labels, KUSTOMIZATION)),
        ("bundle", object.annotation(FLEET_BUNDLE).filter(|id| !id.is_empty()).map(String::from)),
        ("release", qualified(&object.annotations, HELM_RELEASE)),
        ("HelmRelease", qualified(&object.labels, FLUX_HELM_RELEASE)),
    ];
    candidates.into_iter().find_map(|(kind, name)| Some(format!("{kind} {}", clip(&name?, 320))))
}

/// The Helm release whose own object it is. Helm deletes those in the name of whoever runs it.
pub fn release_of(object: &Meta) -> Option<&str> {
    object.annotation(HELM_RELEASE[0]).filter(|name| is_domain(name))
}

/// Whether Argo CD or Flux tracks the object.
pub fn is_tracked(object: &Meta) -> bool {
    let has_label = |key: &&str| object.label(key).is_some();
    object.annotation(ARGO_CD_ID).is_some()
        || [ARGO_CD_INSTANCE, KUSTOMIZATION[0], FLUX_HELM_RELEASE[0]].iter().any(has_label)
}

fn is_argo_cd(user: &str) -> bool {
    user.rsplit(':').next().is_some_and(|account| account.contains("argocd-"))
}

/// The label by which this user, if it is Argo CD, takes the object for its own. It needs no annotation then, so a label
/// that a claim has from its template is enough.
pub fn tracking_label(object: &Meta, user: &str) -> Option<&'static str> {
    let label = [ARGO_CD_INSTANCE, INSTANCE].into_iter().find(|key| object.label(key).is_some());
    label.filter(|_| is_argo_cd(user) && object.annotation(ARGO_CD_ID).is_none())
}

/// Takes off what makes Argo CD or Config Sync prune an object that is not in its repository. Each puts that back when
/// it applies the object again. `deleted_by` tells whether Argo CD went by the label [`INSTANCE`].
pub fn untrack(labels: &mut StringMap, annotations: &mut StringMap, deleted_by: &str) {
    let by_own_key = annotations.remove(ARGO_CD_ID).or(labels.remove(ARGO_CD_INSTANCE));
    if by_own_key.is_none() && is_argo_cd(deleted_by) {
        labels.remove(INSTANCE);
    }
    annotations.retain(|key, _| !CONFIG_SYNC.iter().any(|start| key.starts_with(start)));
}

/// Takes off one of the labels that Flux adds to whatever it applies. Flux skips an object that shows no drift, and so
/// would never come to own the fields of a restored one, or remove one of them later.
pub fn show_drift_to_flux(labels: &mut StringMap) {
    labels.remove(KUSTOMIZATION[1]);
}

pub fn names_a_manager(key: &str) -> bool {
    MANAGERS.iter().any(|part| key.contains(part))
}

/// Gives an object of a Helm release to the release of that name in `namespace`.
pub fn move_to_release_in(namespace: &str, annotations: &mut StringMap) {
    annotations.entry(HELM_RELEASE[1].into()).and_modify(|release| namespace.clone_into(release));
}
