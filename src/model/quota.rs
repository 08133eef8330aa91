//! ResourceQuotas, as far as they count claims.

use serde::Deserialize;
use serde_json::Value;

use super::meta::{Meta, StringMap};
use super::units::{quantity, show_bytes};
use super::{Claim, Kind, Ref};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Quota {
    metadata: Meta,
    spec: QuotaSpec,
    status: QuotaStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaSpec {
    scopes: Vec<String>,
    scope_selector: Option<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct QuotaStatus {
    hard: StringMap,
    used: StringMap,
}

/// What a plan adds to a namespace's claims of one class. It is negative for what the plan takes away.
pub struct Demand {
    pub class: String,
    pub bytes: i128,
    pub claims: i128,
}

impl Demand {
    /// What is freed when a claim goes.
    pub fn without(claim: &Claim) -> Self {
        let class = claim.spec.storage_class_name.clone().unwrap_or_default();
        Self { class, bytes: -i128::from(claim.spec.resources.requests.bytes()), claims: -1 }
    }

    /// How much it adds to a quota's resource of this name.
    fn of(&self, resource: &str) -> i128 {
        let of_class = resource.split_once(".storageclass.storage.k8s.io/").filter(|(class, _)| *class == self.class);
        match of_class.map_or(resource, |(_, counted)| counted) {
            "requests.storage" => self.bytes,
            "persistentvolumeclaims" | "count/persistentvolumeclaims" => self.claims,
            _ => 0,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{quota} limits {resource} to {hard}, and this takes {takes}; raise it first")]
pub struct Excess {
    quota: Ref,
    resource: String,
    hard: String,
    takes: String,
}

impl Quota {
    /// Why these demands together do not fit, if they do not. A quota with a scope is left to the API server.
    pub fn excess(&self, demands: &[Demand]) -> Option<Excess> {
        let is_scoped = !self.spec.scopes.is_empty() || self.spec.scope_selector.is_some();
        self.status.hard.iter().filter(|_| !is_scoped).find_map(|(resource, hard)| {
            let more = u64::try_from(demands.iter().map(|demand| demand.of(resource)).sum::<i128>()).ok()?;
            let needed = self.status.used.get(resource).and_then(|used| quantity(used))?.saturating_add(more);
            let takes = if resource.ends_with("storage") { show_bytes(needed) } else { needed.to_string() };
            let quota = self.metadata.to_ref(Kind::Quota);
            (more > 0 && needed > quantity(hard)?).then(|| Excess {
                quota,
                resource: resource.clone(),
                hard: hard.clone(),
                takes,
            })
        })
    }
}

#[test]
fn demands_are_counted_together_and_by_their_class() {
    let excess = |resource: &str, hard: &str, used: &str, demands: &[(&str, i128, i128)]| {
        let status = serde_json::json!({"status": {"hard": {resource: hard}, "used": {resource: used}}});
        let demand = |(class, gi, claims): &(&str, i128, i128)| Demand {
            class: (*class).into(),
            bytes: gi << 30,
            claims: *claims,
        };
        Quota::deserialize(status).unwrap().excess(&demands.iter().map(demand).collect::<Vec<_>>()).is_some()
    };
    let (swap, of_fast) = ([("fast", 20, 1), ("fast", -10, -1)], "fast.storageclass.storage.k8s.io/requests.storage");
    assert!(excess("requests.storage", "15Gi", "10Gi", &swap) && !excess("requests.storage", "20Gi", "10Gi", &swap));
    assert!(excess(of_fast, "15Gi", "10Gi", &swap) && !excess(of_fast, "15Gi", "10Gi", &[("slow", 20, 1)]));
    assert!(
        excess("persistentvolumeclaims", "1", "1", &swap[..1]) && !excess("persistentvolumeclaims", "1", "1", &swap)
    );
    // A namespace that is over its quota already may still swap one claim for another of the same size.
    assert!(!excess("requests.storage", "1Gi", "10Gi", &[("fast", 10, 1), ("fast", -10, -1)]));
}
