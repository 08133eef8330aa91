//! One play of a story, with one thing that goes wrong.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use holdfast_support::api::{Reply, TESTERS};
use holdfast_support::process::{free_port, holdfast_binary};
use holdfast_support::proxy::{Fault, Proxy};
use holdfast_support::{Cluster, Namespace, eventually, json, wait_for};
use itertools::Itertools;
use parking_lot::Mutex;

pub const ADMINISTRATOR: &str = "developer";
pub const MEMBER: &str = "member";
/// A call is made this many times before its failure is passed on.
const TRIES: usize = 4;

/// One of the requests of a story.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    is_by_server: bool,
    /// Its method and path, without the names that differ between plays.
    request: String,
    /// How many such requests came before it.
    pub nth: usize,
}

impl Point {
    pub fn is_write(&self) -> bool {
        !self.request.starts_with("GET") && !self.request.ends_with("reviews") && !self.request.ends_with("dry run")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Mishap {
    None,
    /// The request fails, and so does each time that it is tried again at once.
    Fails(Point),
    LosesAnswer(Point),
    IsKilledAfter(Point),
    /// The reviews go to a second replica, whose watches have stalled.
    StalledReplica,
}

fn without_names(line: &str) -> String {
    let (method, uri) = line.split(' ').next_tuple().unwrap();
    let plain =
        |part: &str| ["test-", "pvc-", "kept-"].into_iter().find(|it| part.starts_with(it)).unwrap_or(part).to_owned();
    let is_dry_run = uri.contains("dryRun=All") || line.contains(r#""dryRun":["All"]"#);
    let path = uri.split('?').next().unwrap().split('/').map(plain).join("/");
    format!("{method} {path}{}", if is_dry_run { " dry run" } else { "" })
}

/// Counts the requests, and says which of them meets the mishap.
struct Script {
    mishap: Mishap,
    counts: HashMap<(bool, String), usize>,
    seen: Vec<Point>,
}

impl Script {
    fn fault(&mut self, is_by_server: bool, line: &str) -> Fault {
        if line.contains("watch=true") {
            return Fault::None;
        }
        let request = without_names(line);
        let count = self.counts.entry((is_by_server, request.clone())).or_default();
        let point = Point { is_by_server, request, nth: std::mem::replace(count, *count + 1) };
        self.seen.push(point.clone());
        let is_try_of = |first: &Point| {
            *first == Point { nth: first.nth, ..point.clone() } && (first.nth..first.nth + TRIES).contains(&point.nth)
        };
        match &self.mishap {
            Mishap::Fails(first) if is_try_of(first) => Fault::Status(500),
            Mishap::LosesAnswer(at) if *at == point => Fault::Lose,
            Mishap::IsKilledAfter(at) if *at == point => Fault::Swallow,
            _ => Fault::None,
        }
    }
}

/// A cluster on which one story is played at a time.
pub struct Stage(Cluster);

pub struct Play<'a> {
    pub ns: Namespace<'a>,
    script: Arc<Mutex<Script>>,
    /// Between the commands and the API server.
    proxy: Proxy,
}

impl Stage {
    pub fn new() -> Self {
        let trash = json!({"scope": "all", "minRetention": "1s", "secrets": true});
        Self(Cluster::guarded(crate::behind_proxy(), json!({"trash": trash})))
    }

    /// Returns the requests that Holdfast made.
    pub fn play(&self, story: fn(&Play), mishap: Mishap) -> Vec<Point> {
        let cluster = &self.0;
        cluster.proxy().heal();
        (!cluster.has_server()).then(|| cluster.start_server());
        let _second = (mishap == Mishap::StalledReplica).then(|| StalledReplica::start(cluster));
        let script = Arc::new(Mutex::new(Script { mishap, counts: HashMap::new(), seen: Vec::new() }));
        let play = Play { ns: cluster.namespace(), script, proxy: Proxy::start(&cluster.plane) };
        let (is_over, swallowed) = (AtomicBool::new(false), || cluster.proxy().swallowed.load(Ordering::SeqCst));
        let before = swallowed();
        std::thread::scope(|scope| {
            let teller = scope.spawn(|| story(&play));
            while !teller.is_finished() {
                if swallowed() > before && !is_over.swap(true, Ordering::SeqCst) {
                    cluster.start_server();
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        cluster.proxy().heal();
        std::mem::take(&mut play.script.lock().seen)
    }
}

struct StalledReplica<'a> {
    cluster: &'a Cluster,
    _running: (Proxy, holdfast_support::server::Server),
}

impl<'a> StalledReplica<'a> {
    fn start(cluster: &'a Cluster) -> Self {
        let proxy = Proxy::start(&cluster.plane);
        proxy.inject(|line| if line.contains("watch=true") { Fault::Stall } else { Fault::None });
        let server = cluster.launch_behind(free_port(), &proxy);
        cluster.register(server.port, Some(&cluster.plane.authority.bundle()));
        Self { cluster, _running: (proxy, server) }
    }
}

impl Drop for StalledReplica<'_> {
    fn drop(&mut self) {
        self.cluster.register(self.cluster.webhook_port, Some(&self.cluster.plane.authority.bundle()));
    }
}

impl Play<'_> {
    /// Ends the story's set-up. Requests count from here on.
    pub fn begin(&self) {
        for (proxy, is_by_server) in [(self.ns.cluster.proxy(), true), (&self.proxy, false)] {
            let script = self.script.clone();
            proxy.inject(move |line| script.lock().fault(is_by_server, line));
        }
    }

    /// Whether the server has failed or been killed at a request so far.
    pub fn has_troubled_server(&self) -> bool {
        let Script { mishap, seen, .. } = &*self.script.lock();
        match mishap {
            Mishap::Fails(at) | Mishap::IsKilledAfter(at) => at.is_by_server && seen.contains(at),
            mishap => *mishap == Mishap::StalledReplica,
        }
    }

    /// Sends a request until it passes, as people and deployers do. It may be refused only while the server is in trouble.
    pub fn insist(&self, send: impl Fn() -> Reply) {
        eventually("the request to pass", || {
            let reply = send();
            assert!(reply.is_ok() || self.has_troubled_server(), "{}", reply.message());
            reply.is_ok()
        });
    }

    /// Runs a command, and runs it again if it fails or is killed. One mishap may stop it only so often.
    pub fn holdfast(&self, user: &str, arguments: &str) {
        let plane = &self.ns.cluster.plane;
        let identity = plane.user(user, if user == MEMBER { &[] } else { &[TESTERS] });
        let kubeconfig = plane.kubeconfig(&self.proxy.listener.url(), identity, &self.ns.name);
        let mut said = String::new();
        for _ in 0..=TRIES {
            let swallowed = || self.proxy.swallowed.load(Ordering::SeqCst);
            let (before, mut command) = (swallowed(), self.ns.command(holdfast_binary(), arguments));
            let process = plane.sandbox.spawn(command.env("KUBECONFIG", &kubeconfig));
            if wait_for(arguments, || {
                process.status().map(|it| it.success()).or((swallowed() > before).then_some(false))
            }) {
                return;
            }
            said += &process.stderr();
            assert_ne!(self.script.lock().mishap, Mishap::None, "{said}");
            eventually("a replica", || self.ns.cluster.has_server());
        }
        panic!("holdfast {arguments} never succeeds: {said}");
    }
}
