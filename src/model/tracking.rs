//! The labels and annotations by which deployers recognise their own objects, and what a restore does to them.

use super::meta::{Meta, StringMap};
use super::names::is_domain;
use super::text::clip;

/// Parts of the label and annotation keys by which Helm, kapp, Argo CD and Flux recognise their own objects.
const MANAGERS: [&str; 7] = [
    FORMER_SOURCE,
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
/// On a restored object: the source that it had before the restore took its tracking keys off. It is outside
/// `holdfast.dev/`, so that a record saves it as it does those keys.
const FORMER_SOURCE: &str = "restore.holdfast.dev/source";

/// Whether this is one of the keys above.
pub fn is_key(key: &str) -> bool {
    [ARGO_CD_ID, ARGO_CD_INSTANCE, FLEET_BUNDLE, FORMER_SOURCE].contains(&key)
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
    source_in(&object.labels, &object.annotations)
}

fn source_in(labels: &StringMap, annotations: &StringMap) -> Option<String> {
    let qualified = |map: &StringMap, [name, namespace]: [&str; 2]| {
        Some(format!("{}/{}", map.get(namespace).map_or("", String::as_str), map.get(name)?))
    };
    let application = annotations.get(ARGO_CD_ID).and_then(|id| id.split(':').next()).map(String::from);
    let candidates = [
        ("Application", application.or_else(|| labels.get(ARGO_CD_INSTANCE).cloned())),
        // Flux sets both labels, and a restore leaves only one.
        ("Kustomization", qualified(labels, KUSTOMIZATION).filter(|_| labels.contains_key(KUSTOMIZATION[1]))),
        ("bundle", annotations.get(FLEET_BUNDLE).filter(|id| !id.is_empty()).cloned()),
        ("release", qualified(annotations, HELM_RELEASE)),
        ("HelmRelease", qualified(labels, FLUX_HELM_RELEASE)),
    ];
    let tracked = candidates.into_iter().find_map(|(kind, name)| Some(format!("{kind} {}", clip(&name?, 320))));
    tracked.or_else(|| annotations.get(FORMER_SOURCE).map(|source| clip(source, 340).into()))
}

/// The source that an installation's name stands for, where nothing else shows one.
pub fn source_by_instance(name: &str) -> String {
    format!("instance {name}")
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
    let source = source_in(labels, annotations);
    let lost = match annotations.remove(ARGO_CD_ID).or(labels.remove(ARGO_CD_INSTANCE)) {
        Some(_) => source,
        None if is_argo_cd(deleted_by) => labels.remove(INSTANCE).map(|name| source_by_instance(&name)),
        None => None,
    };
    annotations.extend(lost.map(|source| (FORMER_SOURCE.into(), source)));
    annotations.retain(|key, _| !CONFIG_SYNC.iter().any(|start| key.starts_with(start)));
}

/// Takes off one of the labels that Flux adds to whatever it applies. Flux skips an object that shows no drift, and so
/// would never come to own the fields of a restored one, or remove one of them later.
pub fn show_drift_to_flux(labels: &mut StringMap, annotations: &mut StringMap) {
    let source = source_in(labels, annotations);
    let lost = labels.remove(KUSTOMIZATION[1]).and(source);
    annotations.extend(lost.map(|source| (FORMER_SOURCE.into(), source)));
}

pub fn names_a_manager(key: &str) -> bool {
    MANAGERS.iter().any(|part| key.contains(part))
}

/// Gives an object of a Helm release to the release of that name in `namespace`.
pub fn move_to_release_in(namespace: &str, annotations: &mut StringMap) {
    annotations.entry(HELM_RELEASE[1].into()).and_modify(|release| namespace.clone_into(release));
}
