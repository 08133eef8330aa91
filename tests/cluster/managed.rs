//! What managed platforms do to webhook configurations, replayed.

use holdfast_support::{Cluster, Namespace, Setup, chart, items, json};

/// Does as AKS's admissions enforcer does, if it is not told to keep off. Returns whether it edited anything.
fn enforce_as_aks(home: &Namespace, heeds_annotation: bool) -> bool {
    let added = [("control-plane", "true"), ("kubernetes.azure.com/managedby", "aks")]
        .map(|(key, value)| json!({"key": key, "operator": "NotIn", "values": [value]}));
    let edited = ["validating/holdfast", "mutating/holdfast"].map(|object| {
        let (mut found, before) = (home.get(object), home.get(object));
        if heeds_annotation && found["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true" {
            return false;
        }
        for webhook in found["webhooks"].as_array_mut().unwrap() {
            let expressions = webhook["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap();
            let missing: Vec<_> =
                added.iter().filter(|expression| !expressions.contains(expression)).cloned().collect();
            expressions.extend(missing);
        }
        home.call("PUT", &format!("{object}?fieldManager=admissionsenforcer"), &found).ok();
        found != before
    });
    edited.contains(&true)
}

#[test]
fn helm_4_upgrades_on_aks_and_autopilot_gets_no_mutating_webhook_for_volumes() {
    let cluster = Cluster::bare(Setup::default());
    let home = cluster.namespace_named("holdfast");
    let helm = |verb: &str, flags: &str| home.helm(4, &format!("{verb} holdfast {} {flags}", chart::path().display()));
    helm("install", "").ok();
    assert!(!enforce_as_aks(&home, true));
    helm("upgrade", "--set config.mode=warn").ok();
    home.helm(4, "uninstall holdfast --no-hooks").ok();

    // An enforcer that pays the annotation no heed edits the selectors.
    helm("install", "").ok();
    assert!(enforce_as_aks(&home, false));
    helm("upgrade", "--reset-then-reuse-values").ok();
    assert!(!enforce_as_aks(&home, false));
    helm("upgrade", "--set config.mode=warn").exits(1).says("admissionsenforcer");
    helm("upgrade", "--set config.mode=warn --force-conflicts").ok();

    helm("upgrade", "--set webhook.mutateVolumes=false,webhook.annotations.team=platform").ok();
    assert!(
        !home.get("policy/holdfast-server")["spec"]["matchConstraints"].to_string().contains("\"persistentvolumes\"")
    );
    let rules = home.get("mutating/holdfast")["webhooks"].clone();
    assert!(items(&rules).iter().all(|webhook| !webhook["rules"].to_string().contains("persistentvolumes")));
    assert_eq!(home.get("validating/holdfast")["metadata"]["annotations"]["team"], "platform");
}

#[test]
fn without_the_mutating_webhook_a_volumes_approval_is_stamped_by_hand() {
    let cluster = Cluster::bare(Setup::default());
    cluster.install(json!({"webhook": {"mutateVolumes": false}}));
    let ns = cluster.namespace();
    let volume = crate::trash::kept_claim(&ns, "data");
    ns.approve(&format!("pv/{volume}"));
    ns.delete(&format!("pv/{volume}")).refused_by("volume-bound");
    let stamp = r#"holdfast.dev/approved-by=me holdfast.dev/approved-at="$(date -u +%FT%TZ)""#;
    ns.shell(&format!("kubectl annotate --overwrite pv/{volume} {stamp}; kubectl delete pv/{volume}")).ok();
    ns.wait_gone(&format!("pv/{volume}"));
}
