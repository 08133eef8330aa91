//! What the manual promises, checked at every write. It knows who wrote each disk and what each user was told, and
//! reads none of Holdfast's records.

use std::collections::{BTreeMap, HashMap};

use holdfast_support::{Value, items, text};
use jiff::Timestamp;

use crate::history::{App, Shape};
use crate::kubernetes::{PROVISIONER, SETS};
use crate::store::{Change, Store, claims_of, is_terminating, name, phase, uid};
use crate::world::{MIN_RETENTION, SERVER};

/// An application, and which of the teams that have had the namespace runs it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Owner(pub App, pub u32);

#[derive(Default)]
pub struct Disk {
    /// The name of the claim that it has, or had last.
    pub claim: String,
    /// None if people have mixed two applications' claims up.
    pub owner: Option<Owner>,
    /// The password that its data needs.
    pub password: Option<Value>,
    size: String,
    pub bound_at: Timestamp,
    pub released_at: Option<Timestamp>,
    /// Its volume had the backstop's mark, and no label or config has spoken against that since.
    was_marked: bool,
    /// Until when a message said that it is kept.
    pub kept_until: Option<Timestamp>,
    /// A message said that it comes back by itself, and nothing that the manual names has happened since.
    will_return: bool,
    is_superseded: bool,
    pub is_given_up: bool,
    /// A person deleted its claim by name, with no approval.
    pub is_typed: bool,
    /// An approval or a command may have given it up.
    pub may_be_meant: bool,
    /// Someone has asked for its restore.
    pub is_asked_for: bool,
    /// Someone has asked for its destruction.
    pub is_condemned: bool,
    /// Its volume was deleted with the policy `Retain`, and a warning said so.
    pub is_left_behind: bool,
}

#[derive(Default)]
pub struct Oracle {
    /// By the handle of each that exists.
    pub disks: BTreeMap<String, Disk>,
    /// What the repository declares.
    pub declared: HashMap<Shape, Owner>,
    /// Whose the last StatefulSet was. Its controller may make a claim just after it has gone.
    last_set: Option<Owner>,
    /// By its UID, whose each claim is. A backup tool's is nobody's.
    claims: HashMap<String, Option<Owner>>,
    /// Until when Holdfast was last down, or could not reach the API server.
    pub troubled_until: Timestamp,
    /// Someone has asked for a restore, which may write a Secret or make the namespace.
    pub is_restore_asked: bool,
    /// Until when such a restore may displace a disk.
    pub displaces_until: Timestamp,
    pub story: Vec<String>,
    /// Each begins with the number of the invariant that it breaks.
    pub faults: Vec<String>,
}

pub fn handle(volume: &Value) -> String {
    text(&volume["spec"]["csi"]["volumeHandle"])
}

/// The time that follows these words.
pub fn time_after(line: &str, words: &str) -> Option<Timestamp> {
    line.split_once(words)?.1.get(..20)?.parse().ok()
}

impl Oracle {
    pub fn check(&mut self, holds: bool, fault: impl FnOnce() -> String) {
        self.faults.extend((!holds).then(fault));
    }

    pub fn tell(&mut self, now: Timestamp, line: &str) {
        self.story.push(format!("{} {line}", now.strftime("%H:%M:%S%.3f")));
    }

    /// Something has happened that the manual names as a reason why a disk does not come back.
    pub fn excuse_returns(&mut self) {
        self.disks.values_mut().for_each(|disk| disk.will_return = false);
    }

    pub fn disk_of(&mut self, store: &Store, claim: &str) -> Option<&mut Disk> {
        self.disks.get_mut(&handle(store.volume_of(store.claim(claim)?)?))
    }

    /// Looks at the store's last change, which this user made.
    pub fn see(&mut self, store: &Store, user: &str, now: Timestamp) {
        let Some(Change { key, old, new, .. }) = store.log.last() else { return };
        match (key.kind(), old, new) {
            ("sts", None, Some(_)) => self.last_set = self.declared.get(&Shape::Database).copied(),
            ("pvc", None, Some(claim)) if user == SETS => drop(self.claims.insert(uid(claim).into(), self.last_set)),
            ("pvc", None, Some(claim)) => {
                let is_backup = claim["metadata"]["labels"]["velero.io/restore-name"].is_string();
                let owner = self.declared.get(&Shape::of_claim(name(claim))).copied().filter(|_| !is_backup);
                self.claims.insert(uid(claim).into(), owner);
            }
            ("pvc", Some(claim), None) => self.see_release(store, claim, now),
            ("pv", None, Some(volume)) if user == PROVISIONER => self.see_new_disk(volume, now),
            ("pv", Some(volume), None) if user == PROVISIONER => self.see_destruction(store, volume, now),
            ("pv", Some(old), Some(new)) if old["spec"]["claimRef"]["uid"] != new["spec"]["claimRef"]["uid"] => {
                self.see_binding(store, new, now);
            }
            ("pod", Some(old), Some(new)) if phase(old) != phase(new) => self.see_start(store, new),
            ("secret", Some(old), Some(new)) if user == SERVER && old["data"] != new["data"] => {
                self.see_overwrite(store, old, now);
            }
            _ => {}
        }
    }

    /// Notes what the warnings of a request that has landed promise.
    pub fn hear(&mut self, store: &Store, warnings: &[String], sent_at: Timestamp, now: Timestamp) {
        warnings.iter().for_each(|warning| self.tell(now, &format!("    {warning}")));
        let until = warnings.iter().find_map(|line| time_after(line, "until at least "));
        let returns = warnings.iter().any(|line| line.contains("comes back by itself if"));
        let list = warnings.iter().find_map(|line| line.split_once("; kept until")?.1.split(';').next());
        let kept_claims: Vec<&str> = list.into_iter().flat_map(|list| list.split([' ', ','])).collect();
        self.check(warnings.len() <= 2, || {
            format!("5: one request drew more than a warning and its undo: {warnings:?}")
        });
        let dead = warnings.iter().find(|line| line.contains("its node node is gone"));
        self.check(dead.is_none(), || format!("5: a live node is called dead: {dead:?}"));
        for volume in store.all("pv") {
            let words = format!("volume {} ", name(volume));
            let says = |what: &str| warnings.iter().any(|line| line.contains(&words) && line.contains(what));
            let claim = volume["spec"]["claimRef"]["name"].as_str().unwrap_or_default();
            let is_listed_as_kept = phase(volume) == "Bound" && kept_claims.contains(&claim);
            let (Some(disk), is_calm) = (self.disks.get_mut(&handle(volume)), self.troubled_until < now) else {
                continue;
            };
            // A claim's name means the disk that it had at the review.
            if (says("kept") && !says("left behind")) || (is_listed_as_kept && disk.bound_at < sent_at) {
                disk.kept_until = disk.kept_until.max(until);
                disk.will_return = returns && is_calm;
            }
            disk.is_left_behind |= says("left behind");
        }
    }

    fn see_release(&mut self, store: &Store, claim: &Value, now: Timestamp) {
        let volume = store.volume_of(claim).filter(|volume| {
            volume["spec"]["claimRef"]["uid"] == uid(claim) || volume["spec"]["claimRef"]["uid"].is_null()
        });
        if let Some((volume, disk)) = volume.and_then(|volume| Some((volume, self.disks.get_mut(&handle(volume))?))) {
            disk.released_at = Some(now);
            disk.may_be_meant |= now < self.displaces_until;
            disk.was_marked |= volume["metadata"]["labels"]["holdfast.dev/covered"] == "true";
            // A group's other disks do not return without one that was given up.
            if disk.may_be_meant {
                self.excuse_returns();
            }
        }
    }

    fn see_new_disk(&mut self, volume: &Value, now: Timestamp) {
        let (claim, disk) = (text(&volume["spec"]["claimRef"]["name"]), handle(volume));
        let owner = self.claims[&text(&volume["spec"]["claimRef"]["uid"])];
        self.tell(now, &format!("    claim {claim} gets the new disk {disk}"));
        // A manifest that asks for less than the old claim had gets a new disk, and the rest of its group with it.
        let size = text(&volume["spec"]["capacity"]["storage"]);
        if self.disks.values().any(|old| Shape::of_claim(&old.claim) == Shape::Web && size < old.size) {
            self.excuse_returns();
        }
        let is_promised =
            |old: &Disk| old.will_return && old.claim == claim && old.owner == owner && old.kept_until > Some(now);
        if let Some((old, _)) = self.disks.iter().find(|(_, old)| is_promised(old) && owner.is_some()) {
            self.faults.push(format!("1: disk {old} was to come back by itself, and claim {claim} got a new one"));
        }
        self.disks.values_mut().filter(|old| old.claim == claim).for_each(|old| old.will_return = false);
        self.disks.insert(disk, Disk { claim, owner, size, bound_at: now, ..Disk::default() });
    }

    fn see_binding(&mut self, store: &Store, volume: &Value, now: Timestamp) {
        let (to, name) = (&volume["spec"]["claimRef"], handle(volume));
        let Some(claim) = store.claim(&text(&to["name"])).filter(|claim| to["uid"] == uid(claim)) else { return };
        let (owner, claim) = (self.claims[uid(claim)], text(&to["name"]));
        self.tell(now, &format!("    claim {claim} gets disk {name} back"));
        let Some(disk) = self.disks.remove(&name) else { return };
        if !disk.is_asked_for {
            let is_own = owner.is_some() && disk.owner.is_none_or(|own| Some(own) == owner);
            self.check(is_own, || format!("3: claim {claim} of {owner:?} got disk {name} of {:?}", disk.owner));
            self.check(!disk.is_superseded, || format!("3: claim {claim} got the superseded disk {name}"));
            self.check(!disk.is_given_up, || format!("3: claim {claim} got disk {name}, which was given up"));
        }
        let (owner, Disk { password, kept_until, size, .. }) = (disk.owner.filter(|own| Some(*own) == owner), disk);
        self.disks.insert(name, Disk { claim, owner, size, password, kept_until, bound_at: now, ..Disk::default() });
    }

    fn see_destruction(&mut self, store: &Store, volume: &Value, now: Timestamp) {
        let name = handle(volume);
        self.tell(now, &format!("    disk {name} is destroyed"));
        let is_shared = store.all("pv").any(|other| handle(other) == name);
        self.check(!is_shared, || format!("2: disk {name} was destroyed, although another volume has it"));
        let Some(disk) = self.disks.remove(&name).filter(|disk| !disk.is_condemned) else { return };
        let until = disk.kept_until.unwrap_or_default();
        self.check(until <= now, || format!("1: disk {name} was to be kept until {until}"));
        let is_early = disk.was_marked && disk.released_at.is_none_or(|at| now < at + MIN_RETENTION);
        self.check(!is_early, || {
            format!("2: disk {name} was destroyed early, and no request that landed asked for that")
        });
        // A group's other disks do not return without it.
        self.excuse_returns();
    }

    /// A pod writes its password into an empty disk, and the name's earlier disks are then out of date.
    fn see_start(&mut self, store: &Store, pod: &Value) {
        for claim in claims_of(pod) {
            let password = store.get("secret/db").map(|secret| secret["data"].clone());
            let Some(disk) = self.disk_of(store, claim) else { continue };
            disk.password = disk.password.take().or(password);
            disk.was_marked |= store
                .claim(claim)
                .and_then(|it| store.volume_of(it))
                .is_some_and(|it| it["metadata"]["labels"]["holdfast.dev/covered"] == "true");
            let (owner, bound_at) = (disk.owner, disk.bound_at);
            let is_earlier = |old: &&mut Disk| old.claim == claim && old.released_at.is_some_and(|at| at <= bound_at);
            let is_seen = self.troubled_until < bound_at;
            for old in self.disks.values_mut().filter(is_earlier).filter(|old| old.owner == owner && owner.is_some()) {
                old.is_superseded |= is_seen;
            }
        }
    }

    fn see_overwrite(&mut self, store: &Store, old: &Value, now: Timestamp) {
        self.tell(now, &format!("    Holdfast overwrites Secret {}", name(old)));
        let reads_it = |pod: &&Value| {
            phase(pod) == "Running"
                && !is_terminating(pod)
                && !items(&pod["spec"]["containers"][0]["envFrom"]).is_empty()
        };
        for claim in store.all("pod").filter(reads_it).flat_map(claims_of) {
            let needs_it = self.disk_of(store, claim).is_some_and(|disk| disk.password.as_ref() == Some(&old["data"]));
            self.check(!needs_it || self.is_restore_asked, || {
                format!("3: the password of claim {claim} changed unasked")
            });
        }
    }
}
