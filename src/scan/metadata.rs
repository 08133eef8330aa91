//! The part of a scan that reads all metadata: for labels that do nothing, and for pods that do not stop.

use std::collections::{BTreeMap, HashSet};

use super::Scan;
use crate::cluster::{Error, Query, if_allowed};
use crate::model::labels::{CHECKED_KINDS, is_meant_for_holdfast};
use crate::model::{Kind, Meta, OwnerRef, PartialObject};
use crate::policy::hazards::{labels, waits};

impl Scan<'_> {
    /// Looks at every kind that the user may list. No selector finds a misspelt key, so all metadata is read.
    pub(super) async fn metadata(&mut self) -> Result<(), Error> {
        // A template hands its labels to every pod, so each is reported once in a namespace.
        let mut seen: HashSet<(String, String, String)> = HashSet::new();
        let mut owners: BTreeMap<(String, OwnerRef), (Kind, Meta)> = BTreeMap::new();
        let now = self.reader.cluster.now();
        for kind in self.reader.kinds().iter().chain(&CHECKED_KINDS).copied() {
            let query = match kind {
                Kind::Namespace if !self.namespace.is_empty() => {
                    Query::new(kind, "").fields(format!("metadata.name={}", self.namespace))
                }
                _ if kind.is_namespaced() => Query::new(kind, self.namespace),
                _ if self.namespace.is_empty() => Query::new(kind, ""),
                _ => continue,
            };
            let pick = |PartialObject { mut metadata }: PartialObject| {
                if kind == Kind::Pod && metadata.deletion_timestamp.is_some_and(|due| waits::is_late(due, now)) {
                    self.stopping_pods.push(metadata.to_ref(kind));
                }
                metadata.annotations.clear();
                metadata.labels.retain(|key, _| is_meant_for_holdfast(key));
                let is_unknown =
                    |owner: &&OwnerRef| owner.is_custom() && owner.kind_among(self.reader.kinds()).is_none();
                let counts_here = matches!(kind, Kind::Claim | Kind::StatefulSet);
                for owner in metadata.owner_references.iter().filter(|_| counts_here).filter(is_unknown) {
                    let key = (metadata.namespace.clone(), owner.clone());
                    owners.entry(key).or_insert_with(|| (kind, metadata.clone()));
                }
                let is_of_interest = kind.is_workload() || labels::check(kind, &metadata).next().is_some();
                (is_of_interest && !metadata.labels.is_empty()).then_some(metadata)
            };
            let found = if_allowed(self.reader.cluster.list(&query.metadata_only(), pick).await)?;
            for mut object in found.into_iter().flatten() {
                let (is_from_template, Meta { namespace, labels: own, .. }) =
                    (object.controller().is_some(), &mut object);
                own.retain(|key, value| {
                    seen.insert((namespace.clone(), key.clone(), value.clone())) || !is_from_template
                });
                self.hazards.extend(labels::check(kind, &object));
            }
        }
        for ((namespace, owner), (kind, dependent)) in owners {
            let live = if_allowed(self.reader.cluster.live_owner(&namespace, &owner).await)?.flatten();
            self.hazards.extend(live.and_then(|live| labels::on_unknown_owner(kind, &dependent, &owner, &live)));
        }
        Ok(())
    }
}
