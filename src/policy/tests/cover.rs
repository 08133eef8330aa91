//! What a live volume carries.

use holdfast_support::manifests::deployment;
use serde_json::json;

use super::objects::*;
use crate::model::{Config, Entry, Volume};
use crate::policy::trash::fate::Loss;
use crate::policy::trash::lifecycle::{self, Context, Cover, Event, Next};

const WEB: &str = "deployment/web";

struct World {
    objects: Objects,
    config: Config,
}

impl World {
    fn new(yaml: &str) -> Self {
        let objects = Objects::unused_claim().add(WEB, deployment("web", "data-db-0"));
        Self { objects, config: Config { backstop: true, ..config(yaml) } }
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
        let Next::Write(write, _) = next else { return false };
        self.change(|objects| objects.patch(VOLUME, write.patch(&volume, NOW)));
        true
    }

    fn reconcile(&mut self) -> &mut Self {
        let cover = self.objects.answer(|facts| Cover::of(facts, &self.objects.get(CLAIM), &self.config, NOW));
        let writes = (0..3).take_while(|_| self.apply(Event::Cover(&cover))).count();
        assert!(writes <= 2, "it never settles");
        self
    }

    fn carries(&self) -> (bool, bool) {
        (self.volume().is_marked(), Entry::of(&self.volume()).is_some())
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

#[test]
fn a_volume_that_finds_no_room_gets_no_first_mark_while_its_deletion_lands() {
    let mut world = World::new("");
    assert!(world.apply(Event::LetGo(&Loss::Full(1))));
    assert!(!world.apply(Event::LetGo(&Loss::Full(1))));
    assert_eq!(world.reconcile().carries(), (false, false));
}
