//! A cluster in memory, with Holdfast's own replica and commands running against it.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use holdfast::embedded;
use holdfast_support::manifests::{node, with};
use holdfast_support::{Value, json};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tokio::time::{Instant, sleep};

use crate::api::Client;
use crate::kubernetes::DRIVERS_LABEL;
use crate::oracle::Oracle;
use crate::store::{Key, NAMESPACE, Store, key};

pub const SERVER: &str = "system:serviceaccount:holdfast:holdfast";
pub const ADMINISTRATOR: &str = "administrator";
pub const TEAM: &str = "developer";

pub const RETENTION: Duration = Duration::from_secs(240);
pub const MIN_RETENTION: Duration = Duration::from_secs(20);

/// How Holdfast is installed.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// Decides how long each request takes.
    pub seed: u64,
    pub is_enforced: bool,
    /// With `off`, each workload asks for the scope `all` by its label.
    pub scope: &'static str,
    pub auto_restore: &'static str,
}

impl Default for Setup {
    fn default() -> Self {
        Self { seed: 0, is_enforced: true, scope: "all", auto_restore: "deployers" }
    }
}

impl Setup {
    fn config(self) -> String {
        let [retention, least] = [RETENTION, MIN_RETENTION].map(|time| format!("{}s", time.as_secs()));
        let trash = json!({
            "scope": self.scope, "autoRestore": self.auto_restore, "secrets": true,
            "retention": retention, "minRetention": least, "undoAfter": "45s", "abandonAfter": "2m",
        });
        json!({"mode": if self.is_enforced { "enforce" } else { "warn" }, "trash": trash}).to_string()
    }
}

/// What is wrong between the replica and the API server at present.
#[derive(Default)]
pub struct Troubles {
    /// The replica's requests fail if their method and path have both of these in them.
    pub failing: Option<[&'static str; 2]>,
    /// The same for requests that take this much longer.
    pub slow: Option<([&'static str; 2], Duration)>,
    pub watches_stall_until: Option<Instant>,
}

impl Troubles {
    /// Whether a request fails, and how long it is held up.
    pub fn meet(&self, is_replica: bool, line: &str) -> (bool, Duration) {
        let applies = |parts: &[&str; 2]| is_replica && parts.iter().all(|part| line.contains(part));
        let delay = self.slow.filter(|(parts, _)| applies(parts)).map(|(_, delay)| delay);
        (self.failing.as_ref().is_some_and(applies), delay.unwrap_or_default())
    }
}

pub struct Replica {
    pub routes: axum::Router,
    pub metrics: Box<dyn Fn() -> String + Send>,
    client: Arc<Client>,
    controllers: JoinHandle<()>,
}

#[derive(Default)]
pub struct State {
    pub store: Store,
    pub oracle: Oracle,
    pub replica: Option<Replica>,
    pub troubles: Troubles,
    /// How often each method has been sent to each path.
    pub requests: HashMap<String, usize>,
}

pub struct Shared {
    pub setup: Setup,
    /// Announces each change to the store.
    pub changed: watch::Sender<()>,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Clone)]
pub struct World(Arc<Shared>);

impl Deref for World {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// How a command ended.
pub struct Ran {
    /// None if it was killed.
    pub is_ok: Option<bool>,
    pub output: String,
}

impl World {
    /// Plays something in a new world, whose clock runs only while everything waits.
    pub fn run<T>(setup: Setup, play: impl AsyncFnOnce(World) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        LocalSet::new().block_on(&runtime, async {
            let (changed, started, state) = (watch::Sender::new(()), Instant::now(), Mutex::default());
            let world = Self(Arc::new(Shared { setup, changed, started, state }));
            world.install();
            world.start_kubernetes();
            world.start_replica();
            let result = play(world.clone()).await;
            world.kill_replica();
            result
        })
    }

    fn install(&self) {
        let store = &mut self.lock().store;
        // Far enough on that the versions take a while to come back here after [`Store::renumber`].
        store.version = 100_000;
        let own = |plural: &str, namespace: &str| Key {
            plural: plural.into(),
            namespace: namespace.into(),
            name: "holdfast".into(),
        };
        let labels = json!({"app.kubernetes.io/name": "holdfast"});
        let objects: [(Key, Value); 4] = [
            (own("configmaps", "holdfast"), json!({"data": {"config.yaml": self.setup.config(), "backstop": "true"}})),
            (own("validatingwebhookconfigurations", ""), json!({"metadata": {"labels": labels}})),
            (key("sc/fast"), json!({"provisioner": "model", "allowVolumeExpansion": true})),
            (key("node/node"), with(node("node"), json!({"metadata": {"labels": {DRIVERS_LABEL: "node"}}}))),
        ];
        for (key, mut object) in objects {
            object["metadata"]["name"] = json!(key.name);
            store.put(&key, object);
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn now(&self) -> Timestamp {
        "2100-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + self.started.elapsed()
    }

    pub fn start_replica(&self) {
        self.kill_replica();
        let client = Client::new(SERVER, usize::MAX);
        let embedded::Replica { routes, controllers, metrics } =
            embedded::replica(self.api_for(client.clone()), &self.setup.config()).unwrap();
        self.lock().replica = Some(Replica { routes, metrics, client, controllers: spawn_local(controllers) });
    }

    pub fn kill_replica(&self) {
        if let Some(Replica { client, controllers, .. }) = self.lock().replica.take() {
            assert!(!controllers.is_finished(), "the controllers have panicked");
            client.writes_left.store(0, Ordering::Relaxed);
            controllers.abort();
        }
    }

    /// Runs `holdfast` with these arguments, and kills it after so many writes.
    pub async fn command(&self, user: &'static str, arguments: &str, writes: usize) -> Ran {
        let client = Client::new(user, writes);
        let namespace = if arguments.contains(" -n ") || arguments.contains(" -A") { "" } else { NAMESPACE };
        let words = arguments.split(' ').chain(["-n", namespace].into_iter().filter(|_| !namespace.is_empty()));
        let killed = async {
            while !client.is_killed() {
                sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            (is_ok, output) = embedded::command(self.api_for(client.clone()), words) => Ran { is_ok: Some(is_ok), output },
            () = killed, if writes < usize::MAX => Ran { is_ok: None, output: String::new() },
        }
    }

    /// What `holdfast scan` finds.
    pub async fn hazards(&self) -> Vec<Value> {
        let output = self.command(ADMINISTRATOR, "scan -A -o json", usize::MAX).await.output;
        let report: Value = serde_json::from_str(&output).unwrap_or_else(|_| panic!("scan said: {output}"));
        holdfast_support::items(&report["hazards"]).to_vec()
    }

    /// Waits for up to so many seconds until something holds, and says whether it does.
    pub async fn within(&self, seconds: u64, holds: impl Fn(&State) -> bool) -> bool {
        let deadline = Instant::now() + Duration::from_secs(seconds);
        let mut changed = self.changed.subscribe();
        while !holds(&self.lock()) {
            if tokio::time::timeout_at(deadline, changed.changed()).await.is_err() {
                return false;
            }
        }
        true
    }
}
