//! A claim's scope, whichever of its workloads goes first.

use holdfast_support::manifests::{deployment, job, statefulset, with};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::objects::*;
use crate::model::keys;
use crate::policy::Change;
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{Fate, disk_of};

/// The workloads that can share a claim, each with an optional trash label.
fn workloads(labels: [Option<&str>; 3]) -> Vec<(&'static str, Value)> {
    let backup = json!({"spec": {"jobTemplate": {"spec": job("", "data-db-0")["spec"]}}});
    let all = [
        (SET, statefulset("db", 1, "fast")),
        ("deployment/web", deployment("web", "data-db-0")),
        ("cronjob/backup", backup),
    ];
    let labelled = |((name, manifest), label): ((&'static str, Value), Option<&str>)| {
        let labels = label?
            .parse::<crate::model::TrashScope>()
            .map_or(json!({"app": "db"}), |scope| json!({keys::TRASH_SCOPE: scope}));
        Some((name, with(manifest, json!({"metadata": {"labels": labels}}))))
    };
    all.into_iter().zip(labels).filter_map(labelled).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_disk_that_is_said_to_be_kept_is_kept_in_whatever_order_its_workloads_go(
        labels in prop::array::uniform3(prop::option::of(prop::sample::select(vec!["none", "off", "auto", "all"]))),
        order in Just(vec![0, 1, 2]).prop_shuffle(),
        scope in prop::sample::select(vec!["off", "auto", "all"]),
        looks_like_scratch: bool,
    ) {
        let (config, workloads) = (config(&format!("trash: {{scope: {scope}}}")), workloads(labels));
        let mut objects = workloads.iter().fold(Objects::unused_claim(), |all, (name, manifest)| all.add(name, manifest.clone()));
        if looks_like_scratch {
            objects = objects.patch(CLAIM, json!({"metadata": {"labels": {"spark-app-selector": "x"}}}));
        }
        let kept_for = |objects: &Objects| {
            let disk = objects.answer(|facts| disk_of(facts, &objects.get(CLAIM), Occasion::Deletion, &config, NOW));
            if let Fate::ToKeep(retention) = disk.unwrap().fate { Some(retention) } else { None }
        };
        let promised = kept_for(&objects);
        for (name, _) in order.iter().filter_map(|index| workloads.get(*index)) {
            for (_, note) in objects.judge("dev", name, Change::Delete { orphan: None }, &config).notes {
                objects = objects.annotate(CLAIM, note.annotations());
            }
            objects = objects.remove(name);
        }
        prop_assert!(kept_for(&objects) >= promised);
    }
}
