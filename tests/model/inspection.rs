//! What must hold once a cluster has come to rest, and once everything has expired.

use std::time::Duration;

use holdfast_support::{Value, json, text};
use tokio::time::sleep;

use crate::actors::Actors;
use crate::admission::{Landing, Verb, Write};
use crate::commands::has_record;
use crate::history::Shape;
use crate::oracle::handle;
use crate::store::{Key, is_terminating, name, phase, uid};
use crate::world::{ADMINISTRATOR, RETENTION, State, World};

/// `scan` reports whatever has waited on storage for this many seconds.
const LONGEST_UNREPORTED_WAIT: u64 = 310;

impl State {
    /// Whether every pod of every workload runs.
    pub fn is_running(&self) -> bool {
        let replicas = self.store.get("sts/db").map_or(0, |set| set["spec"]["replicas"].as_u64().unwrap());
        let mut pods = (0..replicas)
            .map(|ordinal| format!("pod/db-{ordinal}"))
            .chain(self.store.get("deploy/web").map(|_| "pod/web".into()));
        pods.all(|pod| self.store.get(&pod).is_some_and(|pod| phase(pod) == "Running" && !is_terminating(pod)))
    }

    /// The database's first claim, if its disk needs another password than the Secret has.
    pub fn locked_out(&self) -> Vec<&Value> {
        let (secret, claim) = (self.store.get("secret/db"), self.store.claim("data-db-0"));
        let needed = |claim: &Value| self.oracle.disks.get(&handle(self.store.volume_of(claim)?))?.password.as_ref();
        let is_wrong = |claim: &&Value| needed(claim).zip(secret).is_some_and(|(needed, live)| *needed != live["data"]);
        Vec::from_iter(claim.filter(is_wrong).filter(|_| self.store.get("sts/db").is_some()))
    }

    /// Whether a hazard or an Event of one of these reasons is about the object with this UID.
    fn is_reported(&self, hazards: &[Value], uid: &str, reasons: &[&str]) -> bool {
        let is_reason =
            |reason: &Value| reasons.iter().any(|it| text(reason).replace('-', "").eq_ignore_ascii_case(it));
        let mut events = self.store.among_all("events");
        hazards.iter().any(|found| found["uid"] == uid && is_reason(&found["hazard"]))
            || events.any(|event| event["involvedObject"]["uid"] == uid && is_reason(&event["reason"]))
    }
}

impl Actors {
    /// Lets the cluster come to rest, and checks invariants 4 and 5.
    pub async fn inspect(&self) {
        let world = &self.world;
        let troubled_until = world.lock().oracle.troubled_until;
        sleep(troubled_until.duration_since(world.now()).try_into().unwrap_or_default()).await;
        sleep(Duration::from_secs(10)).await;
        self.sync_all().await;
        self.get_it_running().await;
        sleep(Duration::from_secs(15)).await;
        let is_suspect = |state: &State| {
            state.oracle.disks.values().any(|disk| disk.released_at.is_some())
                && state.store.all("pvc").next().is_some()
        };
        if is_suspect(&world.lock()) || !world.lock().locked_out().is_empty() {
            let hazards = world.hazards().await;
            check_replacements(&mut world.lock(), &hazards);
            check_password(&mut world.lock(), &hazards);
        }
    }

    /// An application runs, or a hazard names a fix that makes it run.
    async fn get_it_running(&self) {
        let world = &self.world;
        for patience in [15, 15, 15, 15, LONGEST_UNREPORTED_WAIT, 15] {
            if world.within(patience, State::is_running).await {
                return;
            }
            if let Some(hazard) = world
                .hazards()
                .await
                .iter()
                .find(|found| found["severity"] == "outage" || found["hazard"] == "abandoned-restore")
            {
                world
                    .lock()
                    .oracle
                    .tell(world.now(), &format!("    scan: {}; fix: {}", hazard["outcome"], hazard["fix"]));
                self.paste(&text(&hazard["fix"])).await;
            }
            self.sync_all().await;
        }
        let state = &mut *world.lock();
        let is_running = state.is_running();
        state.oracle.check(is_running, || "4: an application does not run, and no hazard has a fix that works".into());
    }

    /// Runs a printed fix, as far as it is made of Holdfast's commands and kubectl's deletions.
    async fn paste(&self, fix: &str) {
        for command in fix.split(" && ") {
            match command.split(' ').collect::<Vec<_>>().as_slice() {
                ["holdfast", "approve", ..] => {
                    _ = self.world.run_checked(ADMINISTRATOR, &command[9..], usize::MAX).await
                }
                ["holdfast", ..] => {
                    self.world
                        .run_checked(ADMINISTRATOR, &format!("{} --yes --timeout 1m", &command[9..]), usize::MAX)
                        .await;
                }
                ["kubectl", "delete", object, ..] => {
                    self.world.lock().oracle.excuse_returns();
                    self.world.write(Write::new(ADMINISTRATOR, Verb::Delete, object, json!({}))).await;
                }
                _ => {}
            }
        }
    }

    /// Removes everything, waits until it has expired, and checks invariant 7.
    pub async fn tear_down(&self) {
        let world = &self.world;
        self.unprotect().await;
        world.write(Write::new(ADMINISTRATOR, Verb::Delete, "pv/second", json!({}))).await;
        self.prune_namespace(Landing::AtOnce).await;
        // A claim that goes while its namespace cannot be read may be promised the default retention, which is longer.
        let promised = world.lock().oracle.disks.values().filter_map(|disk| disk.kept_until).max();
        let seconds_promised = promised.map_or(0, |until| until.duration_since(world.now()).as_secs().max(0));
        let patience = seconds_promised.unsigned_abs() + 6 * RETENTION.as_secs();
        world.within(patience, |state| leftovers(state).is_empty()).await;
        let state = &mut *world.lock();
        let left = leftovers(state);
        state.oracle.check(left.is_empty(), || format!("7: everything has expired, and these are left: {left:?}"));
    }
}

/// Everything but the installation, its history and Events, and each disk that nobody was told would stay.
fn leftovers(State { store, oracle, .. }: &State) -> Vec<String> {
    let is_installed = |key: &Key| key.name == "holdfast" || key.name.starts_with("holdfast-history-");
    let is_lasting = |key: &Key| is_installed(key) || matches!(key.kind(), "event" | "node" | "sc");
    let objects = store.objects.keys().filter(|key| !is_lasting(key)).map(|key| format!("{}/{}", key.kind(), key.name));
    objects
        .chain(oracle.disks.iter().filter(|(_, disk)| !disk.is_left_behind).map(|(name, _)| format!("disk {name}")))
        .collect()
}

fn check_replacements(state: &mut State, hazards: &[Value]) {
    // No history renames an application or uses Helm.
    let is_false = |found: &&Value| ["empty-start", "half-uninstalled"].iter().any(|name| found["hazard"] == *name);
    let mut faults =
        hazards.iter().filter(is_false).map(|found| format!("5: a false alarm: {found}")).collect::<Vec<_>>();
    for volume in state.store.all("pv").filter(|volume| has_record(volume)) {
        let Some(lost) = state.oracle.disks.get(&handle(volume)).filter(|disk| disk.released_at.is_some()) else {
            continue;
        };
        let is_about_it = |found: &&Value| {
            found["hazard"] == "empty-replacement" && text(&found["outcome"]).contains(&format!("{} ", name(volume)))
        };
        if lost.is_given_up && hazards.iter().any(|found| is_about_it(&found)) {
            faults.push(format!("5: volume {} was given up on purpose, and raises an alarm", name(volume)));
        }
        if lost.is_typed && hazards.iter().any(|found| is_about_it(&found) && found["severity"] == "data-loss") {
            faults.push(format!("5: a person deleted the claim of volume {}, and that is critical", name(volume)));
        }
        let Some(claim) = state.store.claim(&lost.claim).filter(|it| phase(it) == "Bound" && !is_terminating(it))
        else {
            continue;
        };
        let is_new = claim["spec"]["volumeName"] == format!("pvc-{}", uid(claim));
        let is_told = [claim, volume].iter().any(|it| state.is_reported(hazards, uid(it), &["EmptyReplacement"]));
        if is_new && !is_told && !lost.is_given_up && !lost.may_be_meant && !lost.is_asked_for {
            faults.push(format!("5: claim {} replaced the lost volume {} in silence", name(claim), name(volume)));
        }
    }
    state.oracle.faults.extend(faults);
}

/// A database that cannot log in is reported, unless Holdfast could not see its Secret go.
fn check_password(state: &mut State, hazards: &[Value]) {
    let is_untold = |claim: &&Value| !state.is_reported(hazards, uid(claim), &["ChangedSecret", "SecretLeft"]);
    let was_seen = state.oracle.troubled_until == jiff::Timestamp::default();
    let is_said =
        state.oracle.story.iter().any(|line| line.contains("leave Secret") || line.contains("No Secret was kept"));
    let is_silent = was_seen && !is_said && state.is_running() && state.locked_out().iter().any(is_untold);
    state
        .oracle
        .check(!is_silent, || "4: the database has the wrong password for its disk, and nothing says so".into());
}

impl World {
    /// Whether each of a shape's claims is on a disk that was there before it.
    pub fn is_back(&self, shape: Shape) -> bool {
        let store = &self.lock().store;
        let is_old =
            |claim: &Value| phase(claim) == "Bound" && claim["spec"]["volumeName"] != format!("pvc-{}", uid(claim));
        shape.claims().iter().all(|claim| store.claim(claim).is_some_and(is_old))
    }
}
