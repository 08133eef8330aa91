//! What is restored belongs to its deployer again.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, Value, in_parallel, json, text};

use crate::secrets::{OLD, namespace, reading, secret};

const TRACKING: &str = "argocd.argoproj.io/tracking-id";

fn application(metadata: Value) -> [Value; 3] {
    [secret("db", OLD), claim("uploads", "immediate"), reading(deployment("web", "uploads"), &["db"])]
        .map(|manifest| with(manifest, json!({"metadata": metadata})))
}

/// Installs the application, removes it again, and restores it before or after the next install.
fn lose_and_restore(ns: &Namespace, install: impl Fn(), uninstall: &str, restores_first: bool) {
    install();
    ns.wait_ready("deploy/web");
    let volume = ns.volume_of("uploads");
    ns.shell(uninstall).ok();
    ns.assert_in_trash(&volume);
    if !restores_first {
        install();
        ns.wait_ready("deploy/web");
    }
    ns.holdfast("restore --all --yes").ok();
    assert_eq!(ns.volume_of("uploads"), volume);
}

#[test]
fn helm_changes_and_removes_the_labels_of_a_restored_claim_and_secret() {
    in_parallel(4, 2, |case| {
        let (ns, helm) = (namespace(), if case < 2 { 4 } else { 3 });
        let release = |labels: Value| drop(ns.helm_release(helm, &application(json!({"labels": labels}))).ok());
        let install = || release(json!({"chart": "1.0", "dropped": "soon"}));
        lose_and_restore(&ns, install, "helm uninstall app", case % 2 == 0);
        install();
        release(json!({"chart": "1.1"}));
        for object in ["pvc/uploads", "secret/db"] {
            let labels = ns.get(object)["metadata"]["labels"].take();
            assert_eq!(json!([labels["chart"], labels["dropped"]]), json!(["1.1", null]), "{object}");
        }
    });
}

#[test]
fn argo_cd_tracks_what_is_restored_only_while_its_repository_has_it() {
    for restores_first in [true, false] {
        let ns = namespace();
        let app = ns.file_of(&application(json!({"annotations": {TRACKING: "shop:/any"}})));
        let sync = || drop(ns.kubectl(&format!("apply --server-side --field-manager=argocd-controller -f {app}")).ok());
        let tracking = || ["pvc/uploads", "secret/db"].map(|it| text(&ns.get(it)["metadata"]["annotations"][TRACKING]));
        lose_and_restore(&ns, sync, "kubectl delete deploy/web secret/db pvc/uploads", restores_first);
        assert_eq!(tracking(), [if restores_first { "" } else { "shop:/any" }; 2]);
        sync();
        assert_eq!(tracking(), ["shop:/any"; 2]);
    }
}

#[test]
fn flux_which_skips_what_has_not_drifted_removes_a_label_of_a_restored_claim_and_secret() {
    for restores_first in [true, false] {
        let ns = namespace();
        let reconcile = |labels: Value| {
            let own =
                json!({"kustomize.toolkit.fluxcd.io/name": "shop", "kustomize.toolkit.fluxcd.io/namespace": "flux"});
            for manifest in application(json!({"labels": with(own, labels)})) {
                let file = ns.file_of(&[manifest]);
                let apply = format!("apply --server-side --field-manager=kustomize-controller -f {file}");
                let labels = |command: &str| ns.kubectl(&format!("{command} -o jsonpath={{.metadata.labels}}")).stdout;
                if labels(&format!("{apply} --dry-run=server")) != labels(&format!("get -f {file}")) {
                    ns.kubectl(&apply).ok();
                }
            }
        };
        let install = || reconcile(json!({"dropped": "soon"}));
        lose_and_restore(&ns, install, "kubectl delete deploy/web secret/db pvc/uploads", restores_first);
        install();
        reconcile(json!({}));
        for object in ["pvc/uploads", "secret/db"] {
            assert_eq!(ns.get(object)["metadata"]["labels"].as_object().unwrap().len(), 2, "{object}");
        }
    }
}
