//! Keeps the volumes of protected claims ahead, so that they survive a deletion that Holdfast does not see.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::queue::Requeue;
use super::{Repair, SOON};
use crate::cluster::{Error, Query, WatchEvent};
use crate::model::entry::Stored;
use crate::model::units::{after, until};
use crate::model::{Kind, Meta, PartialObject, Ref, keys};
use crate::policy::fate::{self, Risk};
use crate::policy::lifecycle::Occasion;
use crate::policy::{Facts, each, protection};

/// The objects that the watches have shown with the protect label, by namespace. It only says where to look.
#[derive(Default)]
pub struct Labelled(Mutex<HashMap<String, Namespace>>);

#[derive(Default)]
struct Namespace {
    claims: HashSet<String>,
    /// Itself, and its workloads.
    others: HashSet<Ref>,
}

impl Labelled {
    /// Returns whether that is a change.
    fn set(&self, namespace: &str, object: Ref, is_labelled: bool) -> bool {
        let mut all = self.lock();
        if !is_labelled && !all.contains_key(namespace) {
            return false;
        }
        let Namespace { claims, others } = all.entry(namespace.into()).or_default();
        let is_change = match (object.kind, is_labelled) {
            (Kind::Claim, true) => claims.insert(object.name),
            (Kind::Claim, false) => claims.remove(&object.name),
            (_, true) => others.insert(object),
            (_, false) => others.remove(&object),
        };
        if claims.is_empty() && others.is_empty() {
            all.remove(namespace);
        }
        is_change
    }

    /// Whether a label may cover this claim.
    pub fn may_cover(&self, claim: &Ref) -> bool {
        self.lock()
            .get(&claim.namespace)
            .is_some_and(|found| !found.others.is_empty() || found.claims.contains(&claim.name))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Namespace>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Repair<'_> {
    /// Watches the objects of a known kind that have the protect label.
    pub(super) async fn watch_protected(&self, kind: Kind) {
        let query = Query::new(kind, "").labels(format!("{}=true", keys::PROTECT)).metadata_only();
        let seen = |event: WatchEvent<PartialObject>| {
            if let Some((resource, exists)) = event.into_object() {
                self.on_labels(kind, &resource.metadata, exists);
            }
        };
        self.reader.cluster.watch_forever(&query, seen).await;
    }

    /// Follows the protect label on a claim, a workload or a namespace.
    pub(super) fn on_labels(&self, kind: Kind, object: &Meta, exists: bool) {
        let namespace = if kind == Kind::Namespace { &object.name } else { &object.namespace };
        let is_labelled = exists && object.is_protected();
        let is_change = self.labelled.set(namespace, object.to_ref(kind), is_labelled);
        // A namespace's other labels decide whether Holdfast may write there, and are saved in the record.
        let is_namespace_news = kind == Kind::Namespace && self.labelled.lock().contains_key(namespace);
        if (is_change && is_labelled && kind != Kind::Claim) || is_namespace_news {
            self.protected.enqueue(Kind::Namespace.global(namespace), Duration::ZERO);
        }
        if (is_change && !is_labelled) || is_namespace_news {
            let is_affected =
                |claim: &Ref| claim.namespace == *namespace && (kind != Kind::Claim || claim.name == object.name);
            self.kept.requeue_where(SOON, |_, state| state.protected_claim.as_deref().is_some_and(is_affected));
        }
    }

    /// The queue holds claims, and namespaces whose claims are all to be looked at.
    pub(super) async fn run_protected_queue(&self) {
        let reconcile = async |object: &Ref, (): &mut ()| match object.kind {
            Kind::Namespace => self.enqueue_protected_claims(&object.name).await,
            _ => self.keep_ahead(object).await,
        };
        self.protected.run(reconcile).await;
    }

    async fn enqueue_protected_claims(&self, namespace: &str) -> Result<Requeue, Error> {
        let question = |facts: &Facts| {
            let claims = facts.claims_in(namespace)?.into_iter();
            each(claims.map(|claim| Ok(protection::keeps_ahead(facts, claim, self.config)?.then(|| claim.to_ref()))))
        };
        self.reader
            .ask(question)
            .await?
            .into_iter()
            .flatten()
            .for_each(|claim| self.protected.enqueue(claim, Duration::ZERO));
        Ok(Requeue::Never)
    }

    async fn keep_ahead(&self, object: &Ref) -> Result<Requeue, Error> {
        let now = self.reader.cluster.now();
        let question = |facts: &Facts| match facts.claim(object)?.filter(|claim| !claim.metadata.is_terminating()) {
            Some(claim) if protection::keeps_ahead(facts, claim, self.config)? => {
                fate::disk_of(facts, claim, Risk::Ordinary, self.config, now)
            }
            _ => Ok(None),
        };
        let Some(disk) = self.reader.ask(question).await? else { return Ok(Requeue::Never) };
        let Some(volume) = &disk.volume else { return Ok(Requeue::Never) };
        // A restore is at work on it, or someone has just set its policy back. The volume's next change brings it here.
        if matches!(Stored::on(volume), Stored::Entry(entry) if entry.record.restore.is_some() || volume.spec.policy.destroys())
        {
            return Ok(Requeue::Never);
        }
        // A tool that manages the policy has set it back. Trying again only now and then avoids a fight.
        let set_back = volume.metadata.annotation(keys::SET_BACK_AT).and_then(|at| at.parse().ok());
        if let Some(due) = set_back.map(|at| after(at, self.config.trash.remember_for)).filter(|due| now < *due) {
            return Ok(Requeue::At(until(due, now)));
        }
        self.keep(disk, Occasion::Protection, "holdfast", "its claim is protected").await?;
        Ok(Requeue::Never)
    }
}
