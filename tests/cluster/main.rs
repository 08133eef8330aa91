//! Scenarios on a real control plane, under the chart's own RBAC and webhook registrations.

mod accidents;
mod agreement;
mod approvals;
mod backstop;
mod bad_input;
mod calling_off;
mod cascade;
mod certificates;
mod churn;
mod claims_allowed;
mod claims_refused;
mod clocks;
mod conditions;
mod confinement;
mod diagnostics;
mod explain;
mod faults;
mod forgery;
mod gitops;
mod held_up;
mod history;
mod interruptions;
mod kubeconfigs;
mod labels;
mod lifecycle;
mod managed;
mod metadata;
mod modes;
mod moments;
mod monitoring;
mod mounts;
mod neighbours;
mod notices;
mod obstacles;
mod oddities;
mod operators;
mod orphans;
mod outage;
mod ownership;
mod past;
mod promises;
mod protected;
mod purge;
mod recipes;
mod records;
mod repair;
mod replace;
mod replicas;
mod resize;
mod restore;
mod retries;
mod rotations;
mod runbooks;
mod scan;
mod secrets;
mod selecting;
mod status;
mod stuck;
mod sweep;
mod teams;
mod trash;
mod tutorial;
mod upgrade;
mod waiting;
mod waits;
mod wrong_disks;

use std::time::Duration;

use holdfast_support::{Cluster, Setup, Shared, json};

const OPERATOR: &str = "system:serviceaccount:operators:disk-operator";
const NODE_GRACE: Duration = Duration::from_secs(10);

/// Shared by every scenario that needs no more than a namespace of its own.
fn cluster() -> &'static Cluster {
    static CLUSTER: Shared = Shared::new(|| {
        let exempt = json!({"users": ["system:serviceaccount:*:disk-operator"], "groups": ["db.admins"]});
        let repair = json!({"nodeGrace": format!("{}s", NODE_GRACE.as_secs())});
        Cluster::guarded(Setup::default(), json!({"exempt": exempt, "repair": repair}))
    });
    CLUSTER.get()
}

/// Shared, and without Holdfast.
fn unguarded() -> &'static Cluster {
    static CLUSTER: Shared = Shared::new(|| Cluster::bare(Setup::default()));
    CLUSTER.get()
}

fn behind_proxy() -> Setup {
    Setup { behind_proxy: true, ..Setup::default() }
}

/// The lines of the first block of commands under a heading of the manual, for this namespace in place of `shop`.
fn recipe(page: &str, heading: &str, namespace: &str) -> Vec<String> {
    let manual = std::fs::read_to_string(holdfast_support::process::repository().join("docs").join(page)).unwrap();
    let block = manual.split_once(heading).unwrap().1.split("```").nth(1).unwrap();
    block.lines().skip(1).map(|line| line.replace("shop", namespace)).collect()
}

/// Replaces what differs between runs: UIDs, times, the node and the namespace's number.
fn stable(text: &str) -> String {
    let mut text = text.to_owned();
    for (shape, name) in [
        ("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", "UID"),
        ("####-##-##T##:##:##Z", "TIME"),
        ("node-#", "NODE"),
        ("test-###", "NS"),
        ("test-##", "NS"),
        ("test-#", "NS"),
    ] {
        let fits = |window: &[u8]| {
            window.iter().zip(shape.bytes()).all(|(byte, wanted)| match wanted {
                b'x' => byte.is_ascii_hexdigit(),
                b'#' => byte.is_ascii_digit(),
                _ => *byte == wanted,
            })
        };
        while let Some(start) = text.as_bytes().windows(shape.len()).position(fits) {
            text.replace_range(start..start + shape.len(), name);
        }
    }
    let text = text.split(' ').map(|word| if is_seconds(word) { "AGE" } else { word }).collect::<Vec<_>>().join(" ");
    // The API server may review a deletion twice, and then merges only the warnings that name the same second.
    let mut seen = std::collections::HashSet::new();
    text.lines()
        .filter(|line| !(line.starts_with('[') || line.starts_with("to undo")) || seen.insert(*line))
        .collect::<Vec<_>>()
        .join("\n")
}

fn is_seconds(word: &str) -> bool {
    word.trim_end_matches(';').strip_suffix('s').is_some_and(|number| number.parse::<u32>().is_ok())
}
