//! The labels and annotations by which deployers recognise their own objects, and what a restore does to them.

use super::meta::StringMap;

/// Parts of the label and annotation keys by which Helm, kapp, Argo CD and Flux recognise their own objects.
const MANAGERS: [&str; 6] = [
    "meta.helm.sh/",
    "kapp.k14s.io/",
    "argocd.argoproj.io/",
    ".toolkit.fluxcd.io/",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/instance",
];

/// Takes off what makes Argo CD prune an object that is not in its repository. It puts that back when it applies the
/// object again. `deleted_by` tells whether Argo CD went by the common label, as it did by default before 3.0.
pub fn untrack(labels: &mut StringMap, annotations: &mut StringMap, deleted_by: &str) {
    let by_own_key =
        annotations.remove("argocd.argoproj.io/tracking-id").or(labels.remove("argocd.argoproj.io/instance"));
    if by_own_key.is_none() && deleted_by.rsplit(':').next().is_some_and(|account| account.starts_with("argocd-")) {
        labels.remove("app.kubernetes.io/instance");
    }
}

/// Takes off one of the labels that Flux adds to whatever it applies. Flux skips an object that shows no drift, and so
/// would never come to own the fields of a restored one, or remove one of them later.
pub fn show_drift_to_flux(labels: &mut StringMap) {
    labels.remove("kustomize.toolkit.fluxcd.io/namespace");
}

pub fn names_a_manager(key: &str) -> bool {
    MANAGERS.iter().any(|part| key.contains(part))
}

/// Gives an object of a Helm release to the release of that name in `namespace`.
pub fn move_to_release_in(namespace: &str, annotations: &mut StringMap) {
    annotations.entry("meta.helm.sh/release-namespace".into()).and_modify(|release| namespace.clone_into(release));
}
