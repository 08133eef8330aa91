//! What a live volume carries, and that a running Holdfast never loses a disk which a stopped one would have held.

use holdfast_support::manifests::deployment;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::objects::*;
use crate::model::{Config, Entry, Mode, User, Volume, keys};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{DiskFate, Fate, Loss, disk_of};
use crate::policy::trash::lifecycle::{self, Context, Cover, Due, Event, Keep, Next};
use crate::policy::{Change, Need, Request, Users, Verdict};

const WEB: &str = "deployment/web";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Health {
    Up,
    Down,
    CannotList,
    CannotReadNamespace,
    CannotWrite,
}

struct World {
    objects: Objects,
    config: Config,
    health: Health,
}

impl World {
    fn new(yaml: &str) -> Self {
        let objects = Objects::unused_claim().add(WEB, deployment("web", "data-db-0"));
        Self { objects, config: Config { backstop: true, ..config(yaml) }, health: Health::Up }
    }

    fn change(&mut self, change: impl FnOnce(Objects) -> Objects) -> &mut Self {
        self.objects = change(std::mem::take(&mut self.objects));
        self
    }

    fn volume(&self) -> Volume {
        self.objects.get(VOLUME)
    }

    fn context(&self) -> Context<'_> {
        Context::at(&self.config, NOW)
    }

    fn apply(&mut self, event: Event) -> bool {
        let volume = self.volume();
        let next = self.objects.answer(|facts| lifecycle::next(facts, &volume, event, self.context()));
        let (Next::Write(write, _), false) = (next, self.health == Health::CannotWrite) else { return false };
        self.change(|objects| objects.patch(VOLUME, write.patch(&volume, NOW, "token")));
        true
    }

    /// The controller acts only on reads that succeed.
    fn reconcile(&mut self) -> &mut Self {
        if self.health == Health::Up && !self.volume().metadata.is_terminating() {
            let cover = self.objects.answer(|facts| Cover::of(facts, &self.objects.get(CLAIM), &self.config, NOW));
            let writes = (0..3).take_while(|_| self.apply(Event::Cover(&cover))).count();
            assert!(writes <= 2, "it never settles");
        }
        self
    }

    fn carries(&self) -> (bool, bool) {
        (self.volume().is_marked(), Entry::of(&self.volume()).is_some())
    }

    fn delete_workload(&mut self) -> &mut Self {
        if self.health == Health::Up && self.objects.has(WEB) {
            for (_, note) in self.objects.judge("dev", WEB, Change::Delete { orphan: None }, &self.config).notes {
                self.change(|objects| objects.annotate(CLAIM, note.annotations()));
            }
        }
        self.change(|objects| objects.remove(WEB))
    }

    fn delete_volume(&mut self) {
        let mut request = Request::deletion(object(VOLUME), VOLUME, User::named("dev"));
        request.hints.trash_token = Some("token".into());
        if self.health != Health::Down {
            self.apply(Event::VolumeDeleted(&request, &Verdict::allowing(&request, Mode::Warn)));
        }
        self.change(|objects| objects.terminate(VOLUME));
    }

    /// Reviews the claim's deletion, and returns what the user is told of its disk.
    fn delete_claim(&mut self) -> Option<DiskFate> {
        let fails = |need: &Need| match self.health {
            Health::CannotList => matches!(need, Need::Users(Users::Templates, _)),
            Health::CannotReadNamespace => *need == Need::Object(object(NAMESPACE)),
            _ => false,
        };
        let question = |facts: &_| disk_of(facts, &self.objects.get(CLAIM), Occasion::Deletion, &self.config, NOW);
        let mut disk = self.objects.answer_despite(fails, question).filter(|_| self.health != Health::Down)?;
        match lifecycle::due(&disk, self.context()) {
            Due::Keep(retention) => {
                if !self.apply(Event::Keep(&Keep { disk: &disk, retention, by: "dev", reason: "" }))
                    && !self.carries().1
                {
                    disk.set_fate(Fate::Destroyed(Loss::Failed("no write".into())));
                }
            }
            Due::LetGo(loss) => _ = self.apply(Event::LetGo(loss)),
            Due::Nothing => {}
        }
        Some(disk.fate.name())
    }

    fn outlasts_its_claim(&self) -> bool {
        let volume = self.volume();
        volume.is_covered() || (self.carries().1 && !volume.metadata.is_terminating())
    }
}

#[test]
fn a_protected_claims_volume_carries_a_record_beside_its_mark_for_as_long_as_it_is_protected() {
    let mut world = World::new("");
    assert_eq!(world.reconcile().carries(), (true, false));
    assert_eq!(world.change(|objects| objects.label(CLAIM, "protect", "true")).reconcile().carries(), (true, true));
    assert_eq!(world.change(|objects| objects.label(CLAIM, "protect", "false")).reconcile().carries(), (true, false));
    assert_eq!(world.change(|objects| objects.label(NAMESPACE, "protect", "true")).reconcile().carries(), (true, true));
    assert_eq!(world.change(|objects| objects.label(NAMESPACE, "mode", "audit")).reconcile().carries(), (false, false));
    assert!(world.volume().spec.policy.destroys());
}

#[test]
fn a_mark_that_rests_on_a_workload_which_has_gone_comes_off_for_a_label_or_a_new_workload() {
    let evidence: [fn(Objects) -> Objects; 3] = [
        |objects| objects.label(CLAIM, "trash", "off"),
        |objects| objects.label(NAMESPACE, "mode", "off"),
        |objects| objects.add("deployment/new", deployment("new", "data-db-0")),
    ];
    for change in evidence {
        let mut world = World::new("trash: {scope: off}");
        world.change(|objects| objects.label(WEB, "trash", "all")).reconcile();
        assert!(world.change(|objects| objects.remove(WEB)).reconcile().carries().0);
        assert!(!world.change(change).reconcile().carries().0);
    }
}

#[test]
fn a_volume_that_someone_has_freed_is_not_held() {
    let mut world = World::new("");
    assert!(world.reconcile().volume().is_covered());
    assert!(!world.change(|objects| objects.spec(VOLUME, json!({"claimRef": {"uid": null}}))).volume().is_covered());
}

#[derive(Clone, Debug)]
enum Action {
    Health(Health),
    Reconcile,
    DeleteWorkload,
    DeleteVolume,
}

fn action() -> impl Strategy<Value = Action> {
    let health = [Health::Up, Health::Down, Health::CannotList, Health::CannotReadNamespace, Health::CannotWrite];
    prop_oneof![
        3 => prop::sample::select(health.to_vec()).prop_map(Action::Health),
        3 => Just(Action::Reconcile),
        2 => Just(Action::DeleteWorkload),
        1 => Just(Action::DeleteVolume),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_marked_disk_outlasts_its_claim_through_any_outage_or_failed_read_and_the_user_is_told_so(
        yaml in prop::sample::select(vec!["", "mode: warn", "mode: audit", "trash: {scope: off}"]),
        labels in prop::array::uniform3(prop::option::of(prop::sample::select(vec!["off", "auto", "all"]))),
        namespace_key in prop::sample::select(vec![("mode", "warn"), ("protect", "true"), ("retention", "9h")]),
        actions in prop::collection::vec(action(), 0..10),
    ) {
        let mut world = World::new(yaml);
        world.change(|objects| objects.label(NAMESPACE, namespace_key.0, namespace_key.1));
        for (name, scope) in [CLAIM, WEB, NAMESPACE].into_iter().zip(labels) {
            world.change(|objects| objects.patch(name, json!({"metadata": {"labels": {keys::TRASH_SCOPE: scope}}})));
        }
        let was_marked = world.reconcile().carries().0;
        for action in actions {
            match action {
                Action::Health(health) => world.health = health,
                Action::Reconcile => _ = world.reconcile(),
                Action::DeleteWorkload => _ = world.delete_workload(),
                // Only a replica can take `Retain` off a protected volume, and in `enforce` nobody gets past it.
                Action::DeleteVolume if world.carries().1 && matches!(world.health, Health::Down | Health::CannotWrite) => {}
                Action::DeleteVolume => world.delete_volume(),
            }
        }
        let told = world.delete_claim();
        prop_assert!(world.outlasts_its_claim() || !was_marked);
        prop_assert!(told.is_none_or(|fate| (fate == DiskFate::Kept) == world.outlasts_its_claim()), "{told:?}");
    }
}
