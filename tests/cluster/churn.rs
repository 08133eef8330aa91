//! Everything at once, at random. `CHURN_SECONDS` and `CHURN_SEED` set its length and its course.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use holdfast_support::manifests::{claim, statefulset, with};
use holdfast_support::process::free_port;
use holdfast_support::{Cluster, Namespace, Setup, eventually, in_parallel, json, proxy, text};
use jiff::{SignedDuration, Timestamp};

const USERS: usize = 4;
const MOST_REPLICAS: u32 = 3;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// One user, in one namespace, and what they have been promised.
struct User<'a> {
    ns: &'a Namespace<'a>,
    rng: Rng,
    replicas: u32,
    /// By claim, the disks that they have not asked to be rid of.
    wanted: HashMap<String, String>,
    /// By volume, its claim and the time until which it was said to be kept.
    promised: HashMap<String, (String, Timestamp)>,
    /// What `restore` has said, which may admit to an orphaned empty disk.
    told: String,
    /// Refusals, deletions, restores and purges.
    counts: [u32; 4],
}

impl User<'_> {
    fn delete(&mut self, claim: &str, volume: &str) -> bool {
        let reply = self.ns.delete(claim);
        // A deletion whose answer was lost to a dying replica is refused, so one that passes has been reviewed.
        if reply.is_ok() {
            let until = reply.warnings.iter().find_map(|warning| warning.split_once("until at least "));
            let (_, rest) = until.unwrap_or_else(|| panic!("{volume} was not kept: {reply:?}"));
            let until = rest.split(';').next().unwrap().parse().unwrap();
            self.promised.insert(volume.into(), (claim.into(), until));
            self.wanted.remove(claim);
            self.counts[1] += 1;
        }
        reply.is_ok()
    }

    /// Takes a promise that will not run out while the command is at work.
    fn take_promise(&mut self) -> Option<(String, String)> {
        let lasting =
            self.promised.iter().filter(|(_, (_, until))| *until > Timestamp::now() + SignedDuration::from_secs(25));
        let volume = lasting.max_by_key(|(_, (_, until))| *until)?.0.clone();
        self.promised.remove(&volume).map(|(claim, _)| (claim, volume))
    }

    fn step(&mut self) {
        let (ns, ordinal) = (self.ns, self.rng.u32(..MOST_REPLICAS));
        let object = format!("pvc/data-db-{ordinal}");
        let claim = ns
            .find(&object)
            .filter(|claim| claim["status"]["phase"] == "Bound" && claim["metadata"]["deletionTimestamp"].is_null());
        let volume = claim.as_ref().map(|claim| text(&claim["spec"]["volumeName"]));
        self.wanted.extend(volume.clone().map(|volume| (object.clone(), volume)));
        match (self.rng.u8(..12), volume) {
            (0..2, _) => {
                self.replicas = self.rng.u32(..=MOST_REPLICAS);
                ns.scale("sts/db", self.replicas).ok();
            }
            (2..4, _) => drop(ns.delete(&format!("pod/db-{ordinal}"))),
            (4..8, Some(volume)) if ordinal < self.replicas => {
                assert!(!self.delete(&object, &volume), "a wanted claim was deleted without approval, with {volume}");
                self.counts[0] += 1;
            }
            (4..8, Some(volume)) => _ = self.delete(&object, &volume),
            (8..10, Some(volume)) => eventually("an approved deletion", || {
                ns.holdfast(&format!("approve {object}")).stdout.contains("approved for an hour")
                    && self.delete(&object, &volume)
            }),
            (10, _) => {
                let Some((claim, volume)) = self.take_promise() else { return };
                eventually("a restore", || {
                    let ran = ns.holdfast(&format!("restore pv/{volume} --yes --timeout 60s"));
                    self.told += &ran.stderr;
                    ran.code == 0
                });
                self.wanted.insert(claim, volume);
                self.counts[2] += 1;
            }
            (11, _) => {
                let Some((_, volume)) = self.take_promise() else { return };
                ns.holdfast(&format!("trash purge pv/{volume} --yes")).ok();
                self.counts[3] += 1;
            }
            _ => {}
        }
    }

    fn check_disks(&self) {
        assert_eq!(self.wanted.values().find(|volume| !self.ns.has_disk(volume)), None, "a wanted disk was destroyed");
        // Holdfast knows the API server's time to within a second or so.
        let is_early = |until: Timestamp| Timestamp::now() + SignedDuration::from_secs(2) < until;
        let broken = self.promised.iter().find(|(volume, (_, until))| !self.ns.has_disk(volume) && is_early(*until));
        assert_eq!(broken, None, "a kept disk went early");
    }
}

fn act<'a>(ns: &'a Namespace<'a>, mut rng: Rng, until: Instant) -> User<'a> {
    let (order, class) = (["OrderedReady", "Parallel"][rng.usize(..2)], ["standard", "immediate"][rng.usize(..2)]);
    ns.run(&with(statefulset("db", 2, class), json!({"spec": {"podManagementPolicy": order}})));
    let (wanted, promised, told, counts) = Default::default();
    let mut user = User { ns, rng, replicas: 2, wanted, promised, told, counts };
    while Instant::now() < until {
        user.step();
        user.check_disks();
        sleep(Duration::from_millis(user.rng.u64(..300)));
    }
    user
}

/// Deletes a claim and creates it again, over and over. A review that is lost may give it an empty disk, and then the
/// old one must still be in the trash.
fn prune_and_revert(ns: &Namespace, until: Instant) {
    let (mut volume, mut returns) = (ns.bound_claim("data"), 0);
    while Instant::now() < until {
        eventually("the deletion", || ns.delete("pvc/data").is_ok());
        ns.wait_gone("pvc/data");
        ns.create(&claim("data", "immediate")).ok();
        let old = std::mem::replace(&mut volume, ns.volume_of("data"));
        assert!(ns.has_disk(&volume) && (old == volume || ns.has_disk(&old)), "{old} is lost");
        returns += u32::from(old == volume);
        sleep(Duration::from_secs(1));
    }
    assert!(returns > 0);
    ns.delete(&ns.object()).ok();
    ns.wait_gone(&ns.object());
}

#[test]
fn nothing_is_lost_orphaned_or_stuck_through_kills_outages_wrong_clocks_and_a_slow_provisioner() {
    let (length, seed) = (Duration::from_secs(setting("CHURN_SECONDS", 60)), setting("CHURN_SEED", 1));
    let trash = json!({"scope": "auto", "retention": "35s", "minRetention": "5s", "undoAfter": "20s"});
    let cluster = Cluster::guarded(Setup { behind_proxy: true, ..Setup::timed() }, json!({"trash": trash}));
    let (steady, port) = (cluster.server(), free_port());
    let endpoints = Arc::new(Mutex::new(vec![steady.port, port]));
    let service = proxy::balancer(endpoints.clone());
    cluster.register(service.port, Some(&cluster.plane.authority.bundle()));
    let (namespaces, until) = ([(); USERS].map(|()| cluster.namespace()), Instant::now() + length);

    let collected = cluster.namespace();
    let disturb = || {
        let (mut rng, mut memory) = (Rng::with_seed(seed), Vec::new());
        while Instant::now() < until {
            let victim = cluster.launch_skewed(port, ["+0", "+6m", "+4d", "-6m"][memory.len() % 4]);
            service.cut();
            let slow = &namespaces[rng.usize(..USERS)].name;
            cluster.provisioner.pause(slow);
            sleep(Duration::from_millis(rng.u64(500..2500)));
            cluster.provisioner.resume(slow);
            sleep(Duration::from_millis(rng.u64(..3000)));
            memory.push(steady.process.memory("VmRSS").unwrap());
            drop(victim);
            if memory.len() % 3 == 0 {
                let name = format!("data-{}", memory.len());
                let volume = collected.bound_claim(&name);
                collected.wait_marked(&volume);
                // No replica is up: the other one is frozen, and the Service has no endpoint.
                let all = std::mem::take(&mut *endpoints.lock().unwrap());
                service.cut();
                steady.process.signal("STOP");
                collected.as_user("system:kube-controller-manager", &[]).delete(&format!("pvc/{name}")).ok();
                sleep(Duration::from_millis(rng.u64(500..3000)));
                steady.process.signal("CONT");
                *endpoints.lock().unwrap() = all;
                collected.assert_in_trash(&volume);
            } else if memory.len() % 3 == 1 {
                cluster.proxy().listener.silence();
            }
        }
        memory
    };
    let deployed = cluster.namespace().with("trash", "all").with("auto-restore", "always");
    let (users, memory) = std::thread::scope(|scope| {
        let disturber = scope.spawn(disturb);
        scope.spawn(|| prune_and_revert(&deployed, until));
        let user = |index: usize| act(&namespaces[index], Rng::with_seed(seed * 100 + index as u64), until);
        (in_parallel(USERS, USERS, user), disturber.join().unwrap())
    });

    for user in &users {
        user.ns.scale("sts/db", MOST_REPLICAS).ok();
        user.ns.wait_ready("sts/db");
        user.check_disks();
        user.ns.delete(&user.ns.object()).ok();
    }
    namespaces.iter().for_each(|ns| ns.wait_gone(&ns.object()));
    let is_admitted = |disk: &String| users.iter().any(|user| user.told.contains(disk));
    assert_eq!(cluster.provisioner.orphans().into_iter().find(|disk| !is_admitted(disk)), None, "a disk has no volume");
    eventually("a purge to leave nothing", || {
        namespaces[0].holdfast("trash purge --all -A --yes");
        namespaces[0].list("pv").is_empty()
    });
    assert!(cluster.provisioner.orphans().iter().all(is_admitted));

    let totals = [0, 1, 2, 3].map(|what| users.iter().map(|user| user.counts[what]).sum::<u32>());
    let expired = steady.metric("trash_operations_total", &["expire"]);
    let (early, last) = (memory[memory.len() / 4], memory[memory.len() - 1]);
    println!(
        "refused, deleted, restored, purged: {totals:?}; expired: {expired}; kills: {}; memory: {early:.1} MB, then {last:.1} MB",
        memory.len()
    );
    assert!(totals.iter().all(|total| *total > 0) && expired > 0.0);
    assert!(last < early * 1.25, "{memory:?}");
}
