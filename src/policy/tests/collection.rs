//! The garbage collector, on random graphs of owners.

use holdfast_support::manifests::{claim, pod, with, workload};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::objects::*;
use crate::model::{Config, Decision, keys};
use crate::policy::Change;

const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
const KINDS: [&str; 6] = ["pvc", "pvc", "pod", "deployment", "job", "virtualmachine.kubevirt.io"];

fn manifest(kind: &str, uses: &str) -> Value {
    match kind {
        "pvc" => with(claim("", "fast"), json!({"spec": {"volumeName": "disk"}})),
        "pod" => pod("", &[uses]),
        _ => workload("", "", &[uses]),
    }
}

/// The first is the controller. The root is of a kind that Holdfast cannot read.
fn references(owners: &[&str]) -> Value {
    let reference = |(index, owner): (usize, &&str)| {
        let api = (*owner != "root").then(|| object(owner).kind.api());
        let (version, kind) = api.map_or(("example.com/v1".into(), "Root"), |api| {
            (if api.version.is_empty() { format!("{}/v1", api.group) } else { api.version.into() }, api.kind)
        });
        json!({"apiVersion": version, "kind": kind, "name": owner.rsplit('/').next(), "uid": owner, "controller": index == 0})
    };
    json!({"metadata": {"ownerReferences": owners.iter().enumerate().map(reference).collect::<Value>()}})
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn only_a_user_outside_the_graph_holds_the_collector_up_for_ever(
        nodes in prop::collection::vec((0..KINDS.len(), prop::collection::vec(any::<Index>(), 1..3), any::<Index>()), 1..9),
        has_outsider: bool,
    ) {
        let names: Vec<String> = nodes.iter().enumerate().map(|(n, (kind, ..))| format!("{}/n{n}", KINDS[*kind])).collect();
        let claims: Vec<&str> = names.iter().filter_map(|name| name.strip_prefix("pvc/")).collect();
        prop_assume!(!claims.is_empty());
        let (mut objects, mut left) = (Objects::default().add(NAMESPACE, json!({})), Vec::new());
        for (n, (kind, owners, uses)) in nodes.iter().enumerate() {
            let above: Vec<&str> = names[..n].iter().map(String::as_str).chain(["root"]).collect();
            let owners: Vec<&str> = owners.iter().map(|owner| *owner.get(&above)).collect();
            objects = objects.add(&names[n], with(manifest(KINDS[*kind], claims[uses.index(claims.len())]), references(&owners)));
            left.push((names[n].as_str(), owners));
        }
        if has_outsider {
            objects = objects.add("pod/outsider", pod("", &[claims[0]]));
        }
        for _ in 0..2 * names.len() {
            for (name, owners) in left.clone() {
                // The collector drops the references to owners that have gone from an object that has others.
                let live: Vec<&str> = owners.into_iter().filter(|owner| *owner != "root" && objects.has(owner)).collect();
                if !live.is_empty() {
                    objects = objects.patch(name, references(&live));
                    continue;
                }
                if objects.judge(COLLECTOR, name, Change::Delete { orphan: None }, &Config::default()).decision() == Decision::Deny {
                    objects = objects.annotate(name, json!({keys::REFUSED_BY: COLLECTOR}));
                } else {
                    objects = objects.remove(name);
                    left.retain(|(other, _)| *other != name);
                }
            }
        }
        prop_assert!(left.is_empty() || has_outsider, "{left:?}");
        // A claim of a built-in owner is garbage whoever uses it, but the first node has only the root.
        prop_assert!(!has_outsider || !names[0].starts_with("pvc/") || objects.has(&names[0]));
    }
}
