//! One Secret and the disks that depend on it, through random histories.

use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::objects::NOW;
use crate::model::record::SavedClaim;
use crate::model::secret::DataWrite;
use crate::model::units::after;
use crate::model::volume::ClaimRef;
use crate::model::{Kind, ReclaimPolicy, Record, Ref, Volume, keys};
use crate::policy::restore::{Parties, SecretAction, SecretStep};
use crate::policy::secrets::{Dependent, Lifetime, Live, Use, Version, Versions, lifetime};

const RETENTION: Duration = Duration::from_hours(72);

#[derive(Clone, Copy, Debug)]
enum Action {
    /// The chart generates a password, unless a neighbour shares the Secret.
    Install,
    Rotate {
        by_deleting: bool,
    },
    Uninstall {
        takes_claim: bool,
        secret_first: bool,
    },
    /// Another application starts on a disk of its own, with the same Secret.
    StartNeighbour,
    StopNeighbour,
    /// Of any disk, live or not. It is killed after so many writes, and run again.
    Restore {
        disk: usize,
        killed_after: usize,
    },
    Purge {
        disk: usize,
    },
    /// The server's controller looks.
    Follow,
    Wait(u64),
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        5 => Just(Action::Install),
        3 => any::<bool>().prop_map(|by_deleting| Action::Rotate { by_deleting }),
        4 => any::<[bool; 2]>().prop_map(|[takes_claim, secret_first]| Action::Uninstall { takes_claim, secret_first }),
        1 => Just(Action::StartNeighbour),
        1 => Just(Action::StopNeighbour),
        4 => (0..8usize, 0..3usize).prop_map(|(disk, killed_after)| Action::Restore { disk, killed_after }),
        1 => (0..8usize).prop_map(|disk| Action::Purge { disk }),
        2 => Just(Action::Follow),
        1 => (1..3000u64).prop_map(Action::Wait),
    ]
}

struct Disk {
    name: String,
    /// The one that its data needs. None once a restore has said that it cannot put that back.
    password: Option<u64>,
    deleted_at: Option<Timestamp>,
}

#[derive(Default)]
struct World {
    now: Timestamp,
    versions: Versions,
    disks: Vec<Disk>,
    workload: Option<(String, Timestamp)>,
    neighbour: Option<(Dependent, u64)>,
    serial: u64,
}

fn claim() -> Ref {
    Kind::Claim.named("shop", "data")
}

impl World {
    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn password(&self) -> Option<u64> {
        self.versions.live.as_ref().map(|live| live.version.data)
    }

    fn write_secret(&mut self, data: u64) {
        let mut version = Version { data, ..Version::default() };
        version.kept.copy.name = self.next_serial().to_string();
        (version.kept.record.kept_at, version.kept.record.expires_at) = (self.now, after(self.now, RETENTION));
        let written = DataWrite { at: self.now, is_edit: self.versions.live.is_some(), by: "helm".into() };
        self.versions.live = Some(Live { version, written });
    }

    fn live_disk(&self) -> Option<usize> {
        self.disks.iter().position(|disk| disk.deleted_at.is_none())
    }

    fn dependent(&self, index: usize) -> Dependent {
        let Disk { name, deleted_at, .. } = &self.disks[index];
        let usage = deleted_at.map_or_else(|| Use::By(self.workload.iter().cloned().collect()), Use::Ended);
        Dependent { disk: name.clone(), claim: claim(), usage }
    }

    fn live_dependents(&self) -> Vec<Dependent> {
        let neighbour = self.neighbour.iter().map(|(dependent, _)| dependent.clone());
        self.live_disk().map(|index| self.dependent(index)).into_iter().chain(neighbour).collect()
    }

    /// The review of a deletion, which sees a disk depend on the Secret only while a workload ties the two together.
    fn review(&mut self) {
        let mut dependents = self.live_dependents();
        dependents.retain(|dependent| !dependent.usage.is_idle());
        self.versions.keep(&dependents, self.now);
    }

    fn delete_secret(&mut self) {
        self.review();
        self.versions.live = None;
    }

    fn restore(&mut self, index: usize, mut writes: usize) {
        let (restored, occupant) = ([self.dependent(index)], self.live_disk().filter(|live| *live != index));
        let depends = |it: &Dependent| !it.usage.is_idle() || self.versions.of_disk(&it.disk).is_some();
        let displaced = Vec::from_iter(occupant.map(|live| self.dependent(live)).filter(depends));
        let outside = Vec::from_iter(self.neighbour.iter().map(|(dependent, _)| dependent.clone()));
        let parties = Parties { restored: &restored, displaced: &displaced, outside: &outside };
        let steps = SecretStep::for_disks(&self.versions, &Kind::Secret.named("shop", "db"), parties);
        let mut may_write = || writes.checked_sub(1).map(|left| writes = left).is_some();
        if let Some(step) = steps.iter().find(|step| step.writes()) {
            if !may_write() {
                return;
            }
            step.prepare(&mut self.versions, after(self.now, RETENTION), self.now);
            if !may_write() {
                return;
            }
            let copy = self.versions.copies.iter().find(|copy| copy.kept.copy.name == step.kept.copy.name);
            self.write_secret(copy.unwrap().data);
        }
        if !may_write() {
            return;
        }
        if let Some(occupant) = occupant {
            self.review();
            self.disks[occupant].deleted_at = Some(self.now);
        }
        let (live, disk) = (self.password(), &mut self.disks[index]);
        disk.deleted_at = None;
        if disk.password.is_some_and(|password| Some(password) != live) {
            assert!(self.neighbour.is_some(), "a restored disk lacks its password");
            assert!(matches!(steps[0].action, SecretAction::Leave(_)), "it is not said");
            disk.password = None;
        }
    }

    fn remove_expired_copies(&mut self) {
        let volume = |disk: &Disk| {
            let mut volume = Volume::default();
            volume.metadata.name = disk.name.clone();
            volume.spec.claim_ref = Some(ClaimRef { namespace: "shop".into(), name: "data".into(), uid: "1".into() });
            if let Some(at) = disk.deleted_at {
                let record = Record::new(&volume, SavedClaim::suiting(&volume), RETENTION, at);
                let record = Record { policy: ReclaimPolicy::Delete, ..record };
                volume.metadata.annotations.insert(keys::TRASH_RECORD.into(), record.encode());
                volume.status.phase = "Released".into();
            }
            volume
        };
        let volumes: Vec<Volume> = self.disks.iter().map(volume).collect();
        let all: Vec<_> = self.versions.copies.iter().map(|copy| copy.kept.clone()).collect();
        self.versions.copies.retain(|Version { kept, .. }| {
            let own: Vec<&Volume> =
                volumes.iter().filter(|it| kept.record.links.contains_key(it.disk_name())).collect();
            lifetime(kept, &all, &own, self.now) != Lifetime::Over
        });
    }

    fn act(&mut self, action: Action) {
        self.now = after(self.now, Duration::from_secs(2));
        let is_healthy =
            self.workload.is_some() && self.live_disk().is_some_and(|it| self.disks[it].password == self.password());
        match action {
            Action::Install if self.workload.is_none() => {
                let serial = self.next_serial();
                self.neighbour.is_none().then(|| self.write_secret(serial));
                self.workload = Some((serial.to_string(), self.now));
                if self.live_disk().is_none() {
                    self.disks.push(Disk { name: serial.to_string(), password: self.password(), deleted_at: None });
                }
            }
            Action::Rotate { by_deleting } if is_healthy => {
                by_deleting.then(|| self.delete_secret());
                let password = self.next_serial();
                self.write_secret(password);
                self.disks.iter_mut().filter(|it| it.deleted_at.is_none()).for_each(|it| it.password = Some(password));
                self.neighbour.iter_mut().for_each(|(_, needed)| *needed = password);
            }
            Action::Uninstall { takes_claim, secret_first } if self.workload.is_some() => {
                (secret_first && self.neighbour.is_none()).then(|| self.delete_secret());
                self.review();
                self.workload = None;
                if let Some(live) = self.live_disk().filter(|_| takes_claim) {
                    self.disks[live].deleted_at = Some(self.now);
                }
                self.neighbour.is_none().then(|| self.delete_secret());
            }
            Action::StartNeighbour if self.neighbour.is_none() => {
                let (disk, claim) = (self.next_serial().to_string(), Kind::Claim.named("shop", "other"));
                let usage = Use::By(vec![(disk.clone(), self.now)]);
                self.neighbour = self.password().map(|password| (Dependent { disk, claim, usage }, password));
            }
            Action::StopNeighbour => self.neighbour = None,
            Action::Restore { disk, killed_after } if !self.disks.is_empty() => {
                for writes in [killed_after, usize::MAX] {
                    self.restore(disk % self.disks.len(), writes);
                    self.now = after(self.now, Duration::from_secs(2));
                }
            }
            Action::Purge { disk } if self.disks.get(disk).is_some_and(|it| it.deleted_at.is_some()) => {
                self.disks.remove(disk);
                self.remove_expired_copies();
            }
            Action::Follow => {
                self.remove_expired_copies();
                self.versions.follow(&self.live_dependents(), self.now);
            }
            Action::Wait(seconds) => self.now = after(self.now, Duration::from_secs(seconds)),
            _ => {}
        }
        if let Some((_, needed)) = &self.neighbour {
            assert_eq!(self.password(), Some(*needed), "another disk's Secret has changed");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2048, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_restored_disk_has_the_secret_that_it_was_last_used_with_and_no_other_disks_secret_changes(
        actions in prop::collection::vec(action(), 0..40),
    ) {
        let mut world = World { now: NOW, ..World::default() };
        actions.into_iter().for_each(|action| world.act(action));
    }
}
