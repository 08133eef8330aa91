//! Keeps the volumes of protected claims ahead, so that they survive a deletion that Holdfast does not see.

use std::time::Duration;

use super::Upkeep;
use crate::cluster::Error;
use crate::controllers::SOON;
use crate::controllers::queue::{self, Requeue, WorkQueue};
use crate::model::entry::Stored;
use crate::model::text::digest;
use crate::model::units::{after, until};
use crate::model::{Claim, Kind, Meta, Ref, Volume, keys};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate;
use crate::policy::{Facts, each, protection};
use crate::report::HOLDFAST;
use crate::trash::Replica;

/// How long a volume is not kept ahead again, once someone has set its reclaim policy back.
const AFTER_SET_BACK: Duration = Duration::from_hours(24);

pub struct Protected<'a> {
    upkeep: &'a Upkeep<'a>,
    /// It reconciles claims, and namespaces whose claims are all to be looked at.
    queue: WorkQueue<Labelled>,
}

/// Whether a watch has shown the object with the protect label. It only says where to look.
#[derive(Clone, Default, PartialEq)]
struct Labelled(bool);

impl queue::State for Labelled {
    fn group(&self, object: &Ref) -> Option<u64> {
        self.0.then(|| digest((object.home(), object.kind == Kind::Claim)))
    }

    fn is_held(&self) -> bool {
        self.0
    }
}

impl<'a> Protected<'a> {
    pub fn new(upkeep: &'a Upkeep) -> Self {
        Self { upkeep, queue: WorkQueue::new("protected", 1.0) }
    }

    /// Follows the protect label on a claim, a workload or a namespace.
    pub fn on_labels(&self, kind: Kind, meta: &Meta, exists: bool) {
        let (object, is_labelled) = (meta.to_ref(kind), exists && meta.is_protected());
        let (namespace, is_change) = (object.home(), self.queue.has(&object, |was| was.0) != is_labelled);
        if is_change {
            self.queue.track(&object, |state| {
                state.0 = is_labelled;
                None
            });
        }
        // A namespace's other labels decide whether Holdfast may write there, and are saved in the record.
        let has_labels = [true, false].into_iter().any(|on_claims| self.queue.has_group((namespace, on_claims)));
        let is_namespace_news = kind == Kind::Namespace && has_labels;
        if (is_change && is_labelled && kind != Kind::Claim) || is_namespace_news {
            self.queue.enqueue(&Kind::Namespace.global(namespace), Duration::ZERO);
        }
        if is_change && !is_labelled {
            let is_affected = |claim: &Ref| kind != Kind::Claim || *claim == object;
            self.upkeep.queue.requeue_group(namespace, SOON, |_, kept| kept.claim.as_deref().is_some_and(is_affected));
        }
    }

    pub fn on_claim(&self, claim: &Claim, exists: bool) {
        self.on_labels(Kind::Claim, &claim.metadata, exists);
        if exists && claim.is_bound() && !claim.metadata.is_terminating() {
            self.enqueue_if_covered(&claim.to_ref());
        }
    }

    pub fn on_volume(&self, volume: &Volume) {
        let is_at_risk = volume.status.phase == "Bound" && volume.spec.policy.destroys();
        volume.spec.claim_ref.iter().filter(|_| is_at_risk).for_each(|held| self.enqueue_if_covered(&held.to_ref()));
    }

    fn enqueue_if_covered(&self, claim: &Ref) {
        if self.queue.has_group((claim.home(), false)) || self.queue.has(claim, |labelled| labelled.0) {
            self.queue.enqueue(claim, Duration::ZERO);
        }
    }

    pub async fn run(&self) {
        let reconcile = async |object: &Ref, _: &mut Labelled| match object.kind {
            Kind::Namespace => self.enqueue_claims(&object.name).await,
            _ => self.keep_ahead(object).await,
        };
        self.queue.run(reconcile).await;
    }

    async fn enqueue_claims(&self, namespace: &str) -> Result<Requeue, Error> {
        let Replica { reader, config, .. } = self.upkeep.replica;
        let question = |facts: &Facts| {
            let claims = facts.claims_in(namespace)?.into_iter();
            each(claims.map(|claim| Ok(protection::keeps_ahead(facts, claim, config)?.then(|| claim.to_ref()))))
        };
        reader.ask(question).await?.iter().flatten().for_each(|claim| self.queue.enqueue(claim, Duration::ZERO));
        Ok(Requeue::Never)
    }

    async fn keep_ahead(&self, object: &Ref) -> Result<Requeue, Error> {
        let (Replica { reader, config, .. }, now) = (self.upkeep.replica, self.upkeep.replica.now());
        let question = |facts: &Facts| match facts.claim(object)?.filter(|claim| !claim.metadata.is_terminating()) {
            Some(claim) if protection::keeps_ahead(facts, claim, config)? => {
                fate::disk_of(facts, claim, Occasion::Protection, config, now)
            }
            _ => Ok(None),
        };
        let Some(disk) = reader.ask(question).await? else { return Ok(Requeue::Never) };
        let Some(volume) = &disk.volume else { return Ok(Requeue::Never) };
        // A restore is at work on it, or someone has just set its policy back. The volume's next change brings it here.
        if matches!(Stored::on(volume), Stored::Entry(entry) if entry.record.restore.is_some() || volume.spec.policy.destroys())
        {
            return Ok(Requeue::Never);
        }
        // A tool that manages the policy has set it back. Trying again only now and then avoids a fight.
        let set_back = volume.metadata.time(keys::SET_BACK_AT);
        if let Some(due) = set_back.map(|at| after(at, AFTER_SET_BACK)).filter(|due| now < *due) {
            return Ok(Requeue::At(until(due, now)));
        }
        self.upkeep.replica.keep_found(disk, HOLDFAST, "its claim is protected").await?;
        Ok(Requeue::Never)
    }
}
