//! Which Secrets the disks of a namespace depend on.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::model::secret_user::SecretUser;
use crate::model::{Claim, Kind, Meta, Ref, Volume, keys};
use crate::policy::{Facts, Known};

/// A workload that names more Secrets than this could not have them all copied anyway.
const MOST_NAMES: usize = 200;

/// A namespace's live claims, with its workloads and pods.
#[derive(Default)]
pub struct Usage {
    pub claims: Vec<Claim>,
    pub consumers: Vec<Consumer>,
}

/// A workload or a pod.
#[derive(Clone, Debug, Default)]
pub struct Consumer {
    pub object: Ref,
    pub uid: String,
    pub created_at: Timestamp,
    /// True for a workload or a pod that is staying. False for a pod that a built-in workload controls.
    pub is_lasting: bool,
    /// True for a pod that has started, and is not terminating.
    pub is_running: bool,
    pub controller: Option<String>,
    pub releases: BTreeSet<String>,
    pub secrets: BTreeSet<String>,
    pub claims: BTreeSet<String>,
}

/// A disk that depends on a Secret.
#[derive(Clone, Debug)]
pub struct Dependent {
    /// As [`crate::model::Volume::disk_name`] gives it.
    pub disk: String,
    pub claim: Ref,
    pub usage: Use,
}

#[derive(Clone, Debug)]
pub enum Use {
    /// Its claim exists, and these workloads use it. Each has its UID and the time of its creation.
    By(Vec<(String, Timestamp)>),
    /// Its claim was deleted at this time.
    Ended(Timestamp),
}

impl Use {
    pub fn is_idle(&self) -> bool {
        !matches!(self, Self::By(consumers) if !consumers.is_empty())
    }
}

/// What makes a Secret one that a claim's disk depends on, apart from the volume naming it.
pub struct Dependencies {
    /// The Secrets that the claim's workloads name, or that another workload of its release names.
    pub named: BTreeSet<String>,
    releases: BTreeSet<String>,
    /// The UIDs of its controller, and of its workloads' controllers.
    controllers: BTreeSet<String>,
}

impl Consumer {
    /// None if the workload or pod names no Secret, and uses none of these claims.
    pub fn of(kind: Kind, user: &SecretUser, claims: &[Claim]) -> Option<Self> {
        let meta = &user.metadata;
        let used = claims.iter().map(|claim| &claim.metadata.name).filter(|claim| user.uses(claim));
        let consumer = Self {
            object: meta.to_ref(kind),
            uid: meta.uid.clone(),
            created_at: meta.creation_timestamp.unwrap_or_default(),
            is_lasting: !meta.is_terminating() && meta.controller().is_none_or(|owner| owner.built_in().is_none()),
            is_running: !meta.is_terminating() && user.status.phase == "Running",
            controller: meta.controller().map(|owner| owner.uid.clone()),
            releases: meta.releases(),
            secrets: user.secrets().into_iter().take(MOST_NAMES).map(String::from).collect(),
            claims: used.cloned().collect(),
        };
        (!consumer.secrets.is_empty() || !consumer.claims.is_empty()).then_some(consumer)
    }
}

impl Usage {
    fn consumers_of(&self, claim: &Claim) -> impl Iterator<Item = &Consumer> {
        let is_here = |consumer: &&Consumer| consumer.object.namespace == claim.metadata.namespace;
        self.consumers.iter().filter(is_here).filter(|consumer| consumer.claims.contains(&claim.metadata.name))
    }

    /// Leaves out what was created after this time. Creation times are in whole seconds, so a workload of that very
    /// second still ties its claim to its Secrets, but does not count as having used them.
    pub fn rewind(&mut self, to: Timestamp) {
        self.claims.retain(|claim| claim.metadata.creation_timestamp <= Some(to));
        self.consumers.retain(|consumer| consumer.created_at <= to);
        self.consumers.iter_mut().for_each(|it| it.is_lasting &= it.created_at.as_second() < to.as_second());
    }

    pub fn dependencies(&self, claim: &Claim) -> Dependencies {
        let own: Vec<&Consumer> = self.consumers_of(claim).collect();
        let mut releases = claim.metadata.releases();
        releases.extend(own.iter().flat_map(|consumer| consumer.releases.clone()));
        let of_release = self.consumers.iter().filter(|consumer| !consumer.releases.is_disjoint(&releases));
        let named = own.iter().copied().chain(of_release).flat_map(|consumer| consumer.secrets.clone()).collect();
        let of_workloads = own.iter().filter(|it| it.is_lasting).filter_map(|consumer| consumer.controller.clone());
        let controllers = claim.metadata.controller().map(|owner| owner.uid.clone()).into_iter().chain(of_workloads);
        Dependencies { named, releases, controllers: controllers.collect() }
    }

    /// A live claim's disk, which has this name.
    pub fn dependent(&self, claim: &Claim, disk: &str) -> Dependent {
        let lasting = self.consumers_of(claim).filter(|consumer| consumer.is_lasting);
        let usage = Use::By(lasting.map(|consumer| (consumer.uid.clone(), consumer.created_at)).collect());
        Dependent { disk: disk.into(), claim: claim.to_ref(), usage }
    }

    /// The same for a bound claim, whose volume is read only if its disk may have had another name.
    pub fn bound_disk(&self, facts: &Facts, claim: &Claim) -> Known<Option<Dependent>> {
        let disk = match claim.volume().filter(|_| claim.is_bound()) {
            Some(name) if Volume::may_be_moved(name) => facts.volume_of(claim)?.map(Volume::disk_name),
            name => name,
        };
        Ok(disk.map(|disk| self.dependent(claim, disk)))
    }

    /// A workload that names a Secret, and was created before this time. Creation times are cut to the second.
    pub fn reader_from_before(&self, secret: &str, time: Timestamp) -> Option<&Ref> {
        let is_older = |consumer: &&Consumer| consumer.is_lasting && consumer.created_at.as_second() < time.as_second();
        self.consumers.iter().filter(is_older).find(|it| it.secrets.contains(secret)).map(|it| &it.object)
    }

    /// The running pods that name a Secret, and may have read it before this time. A pod starts only after its claims
    /// have been restored.
    pub fn readers(&self, secret: &str, before: Timestamp) -> Vec<Ref> {
        let restored_since = self.claims.iter().filter(|claim| claim.metadata.time(keys::RESTORED_AT) > Some(before));
        let restored_since: BTreeSet<String> = restored_since.map(|claim| claim.metadata.name.clone()).collect();
        let has_read = |pod: &&Consumer| {
            pod.is_running
                && pod.secrets.contains(secret)
                && pod.created_at <= before
                && pod.claims.is_disjoint(&restored_since)
        };
        self.consumers.iter().filter(has_read).map(|pod| pod.object.clone()).collect()
    }
}

impl Dependencies {
    pub fn includes(&self, secret: &Meta) -> bool {
        self.named.contains(&secret.name)
            || !self.releases.is_disjoint(&secret.releases())
            || self.controllers.iter().any(|uid| secret.is_owned_by(uid))
    }

    /// Whether the disk can depend on a Secret that no workload names, through a release or a controller.
    pub fn goes_by_metadata(&self) -> bool {
        !self.releases.is_empty() || !self.controllers.is_empty()
    }
}
