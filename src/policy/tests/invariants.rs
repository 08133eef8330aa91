//! The lifecycle's six invariants, after random histories of one claim and its volume.

use std::time::Duration;

use holdfast_support::manifests::{claim, deployment, job, statefulset, with};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::objects::*;
use crate::model::units::after;
use crate::model::{Claim, Config, Entry, Mode, Record, User, Volume, keys};
use crate::policy::restore::handover::{self, HandOver};
use crate::policy::restore::{Goal, Planner, Source, Stage, Step};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{Fate, disk_of};
use crate::policy::trash::lifecycle::{Authority, Context, Event, Keep, Next, Sharing, Write, next};
use crate::policy::{Change, Request, Verdict};

const HOUR: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug)]
enum Action {
    DeleteClaim,
    /// Kubernetes finishes a deletion, or binds.
    Settle,
    Wait(u64),
    Tick,
    Share(bool),
    ForgeVolumeDeletion,
    Purge {
        by_team: bool,
    },
    /// One step of a restore, which is killed after it.
    Restore {
        by_team: bool,
    },
    CallOff,
    /// The claim is created again, with nobody asking for its disk.
    Revert {
        is_stored: bool,
        is_raced: bool,
    },
    /// The namespace is deleted, and someone else makes one of its name, with a claim of the same name.
    ChangeOwner,
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        3 => Just(Action::DeleteClaim),
        5 => Just(Action::Settle),
        2 => (1..4000u64).prop_map(Action::Wait),
        4 => Just(Action::Tick),
        1 => any::<bool>().prop_map(Action::Share),
        1 => Just(Action::ForgeVolumeDeletion),
        1 => any::<bool>().prop_map(|by_team| Action::Purge { by_team }),
        6 => any::<bool>().prop_map(|by_team| Action::Restore { by_team }),
        1 => Just(Action::CallOff),
        3 => any::<(bool, bool)>().prop_map(|(is_stored, is_raced)| Action::Revert { is_stored, is_raced }),
        1 => Just(Action::ChangeOwner),
    ]
}

struct World {
    objects: Objects,
    config: Config,
    now: Timestamp,
    is_shared: bool,
    is_doomed: bool,
    has_new_owner: bool,
    /// A claim has got the disk by itself, and so has only the labels of its manifest.
    has_come_back: bool,
    /// The record as it was when the restore under way began.
    before_restore: Option<Record>,
    claims_made: u32,
}

impl World {
    fn new() -> Self {
        let objects = Objects::unused_claim().patch(CLAIM, json!({"metadata": {"labels": {"tier": "gold"}}}));
        let (is_shared, is_doomed, has_new_owner, has_come_back, before_restore, claims_made) = Default::default();
        let config = config("trash: {scope: all, retention: 1h, autoRestore: always}");
        Self {
            objects,
            config,
            now: NOW,
            is_shared,
            is_doomed,
            has_new_owner,
            has_come_back,
            before_restore,
            claims_made,
        }
    }

    fn change(&mut self, change: impl FnOnce(Objects) -> Objects) {
        self.objects = change(std::mem::take(&mut self.objects));
    }

    fn volume(&self) -> Volume {
        self.objects.get(VOLUME)
    }

    fn entry(&self) -> Option<Entry> {
        Entry::of(&self.volume())
    }

    fn claim(&self) -> Option<Claim> {
        self.objects.has(CLAIM).then(|| self.objects.get(CLAIM))
    }

    fn authority(&self, by_team: bool) -> Authority {
        if by_team { Authority::Team { asked_at: self.now } } else { Authority::Administrator }
    }

    /// Carries an event out, and checks whatever it writes.
    fn apply(&mut self, event: Event) -> Next {
        let (volume, entry, now) = (self.volume(), self.entry(), self.now);
        let (mut sharing, mut other) = (Sharing::of([&volume]), volume.clone());
        other.metadata.name = if self.is_shared { "other".into() } else { other.metadata.name };
        sharing.see(&other, &[]);
        let context = Context { config: &self.config, now, sharing: Some(&sharing), up_since: None };
        let next = self.objects.answer(|facts| next(facts, &volume, event, context));
        let Next::Write(write, _) = &next else { return next };
        assert!(!self.is_doomed, "3: {write:?} after a purge or an expiry");
        match (write, event, &entry) {
            (Write::Destroy(_), Event::Tick, Some(entry)) => {
                assert!(entry.record.released_at.is_some_and(|at| after(at, HOUR) <= now), "1: expired early");
                assert!(!entry.is_restoring() && !self.is_shared, "1: expired while wanted");
            }
            (Write::Destroy(_), event, _) => assert!(matches!(event, Event::Purge(_)) && !self.is_shared, "1"),
            (Write::Undo | Write::Finish, ..) => {
                assert!(
                    self.claim().is_some_and(|claim| volume.is_bound_to(&claim) && !claim.metadata.is_terminating()),
                    "1"
                );
            }
            (Write::Withdraw(record), _, Some(entry)) if let Some(before) = &self.before_restore => {
                let released_at = before.released_at.filter(|_| entry.record.restore_asked_by().is_some());
                assert_eq!(*record, Record { released_at, ..before.clone() }, "4");
            }
            (Write::Save(record) | Write::Bind(record, _), _, Some(entry)) if record.restore_asked_by().is_some() => {
                assert!(entry.expires_at().is_none_or(|at| now < at), "5: a team went past the retention");
            }
            _ => {}
        }
        self.is_doomed = matches!(write, Write::Destroy(_));
        self.change(|objects| objects.patch(VOLUME, write.patch(&volume, now, "token")));
        next
    }

    fn keep(&mut self, occasion: Occasion) {
        let Some(claim) = self.claim().filter(|claim| !claim.metadata.is_terminating()) else { return };
        if let Some(disk) = self.objects.answer(|facts| disk_of(facts, &claim, occasion, &self.config, self.now)) {
            self.apply(Event::Keep(&Keep { disk: &disk, retention: HOUR, by: "dev", reason: "" }));
        }
    }

    fn delete_claim(&mut self) {
        self.keep(Occasion::ForcedDeletion);
        let patch = json!({"metadata": {"deletionTimestamp": self.now}});
        if self.claim().is_some_and(|claim| !claim.metadata.is_terminating()) {
            self.change(|objects| objects.patch(CLAIM, patch));
        }
    }

    /// A claim is reviewed, and then stored unless a quota refuses it. `meanwhile` happens in between.
    fn make_claim(&mut self, is_stored: bool, meanwhile: impl FnOnce(&mut Self)) {
        self.claims_made += 1;
        let manifest = claim("", "fast");
        let (claim, user) = (Objects::default().add(CLAIM, manifest.clone()).get(CLAIM), User::named("deployer"));
        let context = Context::at(&self.config, self.now);
        let is_given = match self.objects.answer(|facts| handover::decide(facts, &claim, &user, context)) {
            HandOver::Give(given) => {
                if given.record.is_restoring_by_itself() {
                    self.before_restore = Some(Record { restore: None, ..given.record.clone() });
                }
                matches!(self.apply(Event::StopClock(&given.record)), Next::Write(..))
            }
            _ => false,
        };
        meanwhile(self);
        if is_stored {
            let uid = json!({"metadata": {"uid": format!("claim-{}", self.claims_made)}});
            self.change(|objects| objects.add(CLAIM, manifest).patch(CLAIM, uid));
            is_given.then(|| self.change(|objects| objects.spec(CLAIM, json!({"volumeName": "disk"}))));
        }
    }

    /// All that could take the disk from a claim which the API server is slow to store.
    fn try_to_end_the_restore(&mut self) {
        let (by_team, by_administrator) = (Action::Purge { by_team: true }, Action::Purge { by_team: false });
        for action in [Action::CallOff, by_team, Action::Wait(59), Action::Tick, Action::CallOff, by_administrator] {
            self.act(action);
        }
    }

    fn settle(&mut self) {
        if self.claim().is_some_and(|claim| claim.metadata.is_terminating()) {
            self.change(|objects| objects.remove(CLAIM));
        }
        let (claim_ref, claim) = (self.volume().spec.claim_ref.unwrap(), self.claim());
        match claim {
            Some(claim) if claim_ref.uid.is_empty() || claim_ref.uid == claim.metadata.uid => self.change(|objects| {
                let objects = objects.spec(VOLUME, json!({"claimRef": {"uid": claim.metadata.uid}}));
                objects.spec(CLAIM, json!({"volumeName": "disk"})).phase(CLAIM, "Bound").phase(VOLUME, "Bound")
            }),
            _ if claim_ref.uid.is_empty() => self.change(|objects| objects.phase(VOLUME, "Available")),
            _ => self.change(|objects| objects.phase(VOLUME, "Released")),
        }
    }

    /// Takes one step of a restore. False if there is nothing more to do.
    fn restore(&mut self, by_team: bool) -> bool {
        let (volume, occupant) = (self.volume(), self.claim());
        let context = Context::at(&self.config, self.now);
        let holder = occupant.as_ref().filter(|claim| volume.is_bound_to(claim));
        let Ok(Some(source)) = Source::of(&volume, holder, "dev", context) else { return false };
        let goal = Goal { target: object(CLAIM), agreed_occupant: None, pinned_pod: None, has_siblings: false };
        let (occupant, authority) = (occupant.as_ref(), self.authority(by_team));
        let planner =
            Planner { goal: &goal, source: &source, occupant, user: "dev", authority, is_patient: true, context };
        match self.objects.answer(|facts| planner.next(facts, Stage::Restored)) {
            Step::Reserve(record) => {
                self.before_restore = Some(Record { restore: None, ..source.record });
                return matches!(self.apply(Event::Reserve(&record)), Next::Write(..));
            }
            Step::StopClock(record) => {
                self.before_restore = Some(Record { restore: None, ..source.record });
                return matches!(self.apply(Event::StopClock(&record)), Next::Write(..));
            }
            Step::Assign(_) => self.change(|objects| objects.spec(CLAIM, json!({"volumeName": "disk"}))),
            Step::Bind(record, claim) => drop(self.apply(Event::Bind(&record, &claim.metadata.uid))),
            Step::CreateClaim => self.make_claim(true, |_| ()),
            Step::Finish(_) => {
                let labels = source.record.restored_claim().labels;
                self.change(|objects| objects.patch(CLAIM, json!({"metadata": {"labels": labels}})));
                self.apply(Event::Finish);
            }
            Step::Wait(_) | Step::Nudge(_) => {}
            Step::Refuse(_) if by_team => return false,
            step => panic!("{step:?}"),
        }
        true
    }

    fn tick(&mut self) {
        if self.apply(Event::Tick) == Next::ResumeRestore {
            self.restore(self.entry().is_some_and(|entry| entry.record.restore_asked_by().is_some()));
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::DeleteClaim => self.delete_claim(),
            Action::Settle => self.settle(),
            Action::Wait(seconds) => self.now = after(self.now, Duration::from_secs(seconds)),
            Action::Tick => self.tick(),
            Action::Share(is_shared) => self.is_shared = is_shared,
            Action::ForgeVolumeDeletion => {
                let request = Request::deletion(object(VOLUME), VOLUME, User::named("system:kube-controller-manager"));
                self.apply(Event::VolumeDeleted(&request, &Verdict::allowing(&request, Mode::Warn)));
            }
            // The new owner's team is shown nothing, and the old one is gone.
            Action::Purge { by_team: true } | Action::Restore { .. } | Action::ChangeOwner if self.has_new_owner => {}
            Action::Purge { by_team } => drop(self.apply(Event::Purge(self.authority(by_team)))),
            Action::Restore { by_team } => _ = self.is_doomed || self.restore(by_team),
            Action::Revert { is_stored, is_raced } if self.claim().is_none() => {
                self.make_claim(is_stored, |world| _ = is_raced.then(|| world.try_to_end_the_restore()));
                // The disk that it gets instead is no part of this world.
                if self.claim().is_some_and(|claim| claim.volume().is_none()) {
                    self.change(|objects| objects.remove(CLAIM));
                }
                self.has_come_back |= self.claim().is_some();
            }
            Action::Revert { .. } => {}
            Action::CallOff => drop(self.apply(Event::Withdraw(self.authority(true)))),
            Action::ChangeOwner => {
                self.change(|objects| objects.terminate(NAMESPACE));
                self.delete_claim();
                // A team's request needs no server to stay out of the next owner's way.
                if self.entry().is_some_and(|entry| entry.record.restore_asked_by().is_none()) {
                    self.tick();
                }
                self.settle();
                self.now = after(self.now, Duration::from_secs(10));
                let namespace = json!({"metadata": {"creationTimestamp": self.now}});
                let uid = json!({"metadata": {"uid": "next-owner"}});
                self.change(|objects| objects.remove(NAMESPACE).add(NAMESPACE, namespace).patch(NAMESPACE, uid));
                self.has_new_owner = true;
                self.make_claim(true, |_| ());
                self.settle();
                assert!(self.claim().unwrap().volume().is_none(), "5: the next owner got the disk");
            }
        }
        let volume = self.volume();
        assert!(self.is_doomed || !(volume.is_released() && volume.spec.policy.destroys()), "1: lost");
        let waits = self
            .claim()
            .is_some_and(|it| it.volume().is_some() && !it.metadata.is_terminating() && !volume.is_bound_to(&it));
        let is_on_its_way = self.entry().is_some_and(|entry| entry.is_restoring());
        assert!(!waits || is_on_its_way, "6: a claim is Pending for good");
    }
}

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

    /// 1, 3, 4 and 5 are checked at each write too.
    #[test]
    fn a_disk_goes_only_by_expiry_or_purge_and_can_until_then_be_restored_or_purged(
        actions in prop::collection::vec(action(), 0..40),
        ends_in_purge: bool,
    ) {
        let mut world = World::new();
        actions.into_iter().for_each(|action| world.act(action));
        world.is_shared = false;
        if ends_in_purge {
            // A claim that has been given the disk is bound first.
            for _ in 0..3 {
                if world.claim().is_some_and(|claim| claim.volume().is_some()) {
                    world.act(Action::Settle);
                    if let Some(entry) = world.entry().filter(Entry::is_restoring) {
                        world.restore(entry.record.restore_asked_by().is_some());
                    }
                }
            }
            world.act(Action::Wait(3600));
            world.apply(Event::Purge(Authority::Administrator));
            prop_assert!(world.entry().is_none(), "3: it cannot be purged");
        } else if !world.is_doomed && !world.has_new_owner {
            for _ in 0..10 {
                world.restore(false);
                world.settle();
            }
            let (claim, volume) = (world.claim().unwrap(), world.volume());
            prop_assert!(volume.is_bound_to(&claim) && (world.has_come_back || claim.metadata.label("tier") == Some("gold")), "4");
            prop_assert!(world.entry().is_none_or(|entry| !entry.is_restoring()), "4");
        }
    }

    /// Invariant 2.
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
