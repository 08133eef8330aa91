//! Runs Holdfast's commands, and checks that one which exited 0 did what it said.

use std::time::Duration;

use holdfast_support::Value;
use jiff::Timestamp;

use crate::history::{Command, Shape};
use crate::oracle::{handle, time_after};
use crate::store::{is_terminating, name};
use crate::world::{State, TEAM, World};

/// A restore is called off by then, and what it has kept is back in use.
const LONGEST_RESTORE: Duration = Duration::from_secs(180);

pub fn has_record(volume: &Value) -> bool {
    volume["metadata"]["annotations"]["holdfast.dev/trash-record"].is_string()
}

impl World {
    /// The kept volumes whose claims have gone, the last to be lost at the end.
    pub fn lost_volumes(&self) -> Vec<Value> {
        let State { store, oracle, .. } = &*self.lock();
        let released_at = |volume: &Value| oracle.disks.get(&handle(volume))?.released_at;
        let mut lost: Vec<Value> =
            store.all("pv").filter(|it| has_record(it) && released_at(it).is_some()).cloned().collect();
        lost.sort_by_key(released_at);
        lost
    }

    /// Someone asks for a restore or a purge, which may be of any disk that has a record.
    pub fn note_request(&self, is_restore: bool, is_purge: bool) {
        let State { store, oracle, .. } = &mut *self.lock();
        oracle.excuse_returns();
        if is_restore {
            (oracle.is_restore_asked, oracle.displaces_until) = (true, self.now() + LONGEST_RESTORE);
        }
        for volume in store.all("pv") {
            let Some(disk) = oracle.disks.get_mut(&handle(volume)) else { continue };
            let is_going = store.claim(&disk.claim).is_none_or(is_terminating);
            if has_record(volume) || is_going || disk.released_at.is_some() {
                disk.is_asked_for |= is_restore;
                disk.is_condemned |= is_purge;
            }
        }
    }

    pub fn note_approval(&self, claim: &str) {
        let State { store, oracle, .. } = &mut *self.lock();
        oracle.disk_of(store, claim).into_iter().for_each(|disk| disk.may_be_meant = true);
    }

    pub async fn run_command(&self, user: &'static str, command: Command, killed_after_writes: Option<usize>) {
        let lost = self.lost_volumes();
        let arguments = match (command, lost.last()) {
            (Command::RestoreAll, _) => "restore --all --yes --timeout 1m".into(),
            (Command::RestoreVolume, Some(volume)) => format!("restore pv/{} --yes --timeout 1m", name(volume)),
            (Command::PurgeLatest, Some(last)) => {
                let released_at = |volume: &Value| self.lock().oracle.disks[&handle(volume)].released_at;
                let is_latest =
                    |it: &&Value| released_at(it).map(|at| at + Duration::from_secs(10)) > released_at(last);
                let names = lost.iter().filter(is_latest).map(|volume| format!("pv/{} ", name(volume)));
                format!("trash purge {}--yes --timeout 1m", names.collect::<String>())
            }
            (Command::RestoreVolume | Command::PurgeLatest, None) => return,
            (Command::PurgeAll, _) => "trash purge --all --yes --timeout 1m".into(),
            (Command::ExtendAll, _) => "trash extend --all --for 5m".into(),
            (Command::DismissAll, _) => "trash dismiss --all".into(),
            (Command::CancelAll, _) => "restore --all --cancel --yes --timeout 1m".into(),
            (Command::Replace, _) => "replace pvc/data-db-0 --yes --again --timeout 1m".into(),
        };
        self.run_checked(user, &arguments, killed_after_writes.unwrap_or(usize::MAX)).await;
    }

    /// Returns whether it exited 0.
    pub async fn run_checked(&self, user: &'static str, arguments: &str, writes: usize) -> bool {
        let (is_restore, is_purge) = (arguments.starts_with("restore"), arguments.starts_with("trash purge"));
        let (began, lost) = (self.now(), self.lost_volumes());
        // It may choose a disk that is lost while it is starting.
        let asking = async {
            loop {
                self.note_request(is_restore, is_purge);
                if is_restore || arguments.starts_with("replace") {
                    Shape::ALL.map(Shape::claims).concat().iter().for_each(|claim| self.note_approval(claim));
                }
                if arguments.starts_with("trash dismiss") {
                    self.lock().oracle.disks.values_mut().for_each(|disk| disk.may_be_meant = true);
                }
                self.changed.subscribe().changed().await.ok();
            }
        };
        let ran = tokio::select! {
            biased;
            () = asking => unreachable!(),
            ran = self.command(user, arguments, writes) => ran,
        };
        let state = &mut *self.lock();
        state.oracle.tell(self.now(), &format!("    holdfast {arguments}, as {user}: ok is {:?}", ran.is_ok));
        ran.output.lines().for_each(|line| state.oracle.story.push(format!("{:20}{line}", "")));
        if ran.is_ok == Some(true) {
            ran.output.lines().for_each(|line| check_line(state, line, began));
            if is_purge {
                let is_meant =
                    |volume: &&Value| arguments.contains("--all") || arguments.contains(&format!("{} ", name(volume)));
                lost.iter().filter(is_meant).for_each(|volume| check_purged(state, volume, user, began));
            }
        }
        ran.is_ok == Some(true)
    }
}

/// Checks a line of a command that began at this time, or notes what it promises.
fn check_line(State { store, oracle, .. }: &mut State, line: &str, began: Timestamp) {
    let words: Vec<&str> = line.trim_end_matches('.').split(' ').collect();
    let disk = |volume: &str| store.get(&format!("pv/{volume}")).map(handle).unwrap_or_default();
    match words.as_slice() {
        ["Restored", "claim", claim, "on", "volume", volume] => {
            let is_back = oracle
                .disks
                .get(&disk(volume))
                .is_none_or(|disk| disk.claim == *claim && disk.released_at.is_none_or(|at| began < at));
            oracle.check(is_back, || format!("6: it said \"{line}\", and that is not so"));
        }
        ["Volume", volume, ..] => {
            if let Some(disk) = oracle.disks.get_mut(&disk(volume)) {
                disk.kept_until = disk.kept_until.max(time_after(line, "it is kept until "));
                disk.is_given_up |= line.contains("it is dismissed") && disk.released_at.is_some_and(|at| at < began);
            }
        }
        _ => {}
    }
}

fn check_purged(State { store, oracle, .. }: &mut State, volume: &Value, user: &str, began: Timestamp) {
    let name = name(volume);
    let is_still_lost =
        oracle.disks.get(&handle(volume)).is_some_and(|disk| disk.released_at.is_some_and(|at| at < began));
    let is_shown = user != TEAM || store.get(&format!("kept/{name}")).is_some();
    let is_kept = store.get(&format!("pv/{name}")).is_some_and(|it| has_record(it) && !is_terminating(it));
    oracle.check(!(is_still_lost && is_shown && is_kept), || format!("6: the purge exited 0, and left volume {name}"));
}
