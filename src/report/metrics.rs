//! Prometheus metrics. Every label value is a `&'static str`, or one of a bounded number of namespaces.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::cluster::ApiMetrics;
use crate::model::units::Tally;
use crate::model::{Decision, Kind};
use crate::policy::hazards::HazardKind;
use crate::policy::trash::lifecycle::TrashStep;

type Labels<const N: usize> = [(&'static str, &'static str); N];

const LATENCY_BUCKETS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 10.0];

/// The namespaces with the most bytes in the trash get a series each, and the rest share one.
const NAMED_NAMESPACES: usize = 20;
/// The same for the alerts, which are routed by namespace.
const ALERTED_NAMESPACES: usize = 300;

pub struct Metrics {
    registry: Registry,
    decisions: Family<Labels<3>, Counter>,
    latency: Family<Labels<1>, Histogram, fn() -> Histogram>,
    bad_requests: Family<Labels<1>, Counter>,
    hazards: Family<Labels<1>, Gauge>,
    repairs: Family<Labels<1>, Counter>,
    secret_copies: Family<Labels<1>, Counter>,
    trash_operations: Family<Labels<1>, Counter>,
    missed_keeps: Family<Labels<1>, Counter>,
    certificates: Family<Labels<1>, Gauge>,
    /// Each pair is a number of volumes and their size in bytes.
    trash: [Gauge; 2],
    trash_by_namespace: [Family<[(&'static str, String); 1], Gauge>; 2],
    uncovered: [Gauge; 2],
    /// Empty replacements, and disks that are about to expire.
    alerts: [Family<[(&'static str, String); 1], Gauge>; 2],
    pub held_volumes: Gauge,
    pub registered: Gauge,
    pub audit_lost: Counter,
    pub events_dropped: Counter,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn new<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    add(registry, name, help, M::default())
}

fn set_pair([count, bytes]: &[Gauge; 2], tally: Tally) {
    count.set(tally.count as i64);
    bytes.set(tally.bytes.try_into().unwrap_or(i64::MAX));
}

impl Metrics {
    pub fn new(api: &ApiMetrics) -> Self {
        let mut registry = Registry::with_prefix("holdfast");
        let r = &mut registry;
        add(r, "api_requests", "Requests to the API server", api.requests.clone());
        add(r, "api_errors", "Requests to the API server that failed, after retries", api.errors.clone());
        let build: Family<Labels<1>, Gauge> = new(r, "build_info", "The running version");
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        let histogram: fn() -> Histogram = || Histogram::new(LATENCY_BUCKETS);
        let metrics = Self {
            decisions: new(r, "decisions", "Reviews, by the rule that decided and the decision"),
            latency: add(r, "review_duration_seconds", "Time to decide", Family::new_with_constructor(histogram)),
            bad_requests: new(r, "bad_requests", "Requests that were turned away without a decision"),
            hazards: new(r, "hazards", "Hazards in the cluster now"),
            secret_copies: new(r, "secret_copies", "Copies of Secrets that were kept, or missed"),
            repairs: new(r, "repairs", "Repairs made"),
            trash_operations: new(r, "trash_operations", "Changes to the trash made by this replica"),
            missed_keeps: new(
                r,
                "trash_missed_keeps",
                "Disks that the scope would have kept, and that went with their claim",
            ),
            certificates: new(r, "certificate_expiry_timestamp_seconds", "When a certificate in use expires"),
            trash: [
                new(r, "trash_volumes", "Volumes that exist only because the trash holds them"),
                new(r, "trash_bytes", "The capacity of those volumes"),
            ],
            trash_by_namespace: [
                new(r, "trash_namespace_volumes", "Volumes in the trash, by their claim's namespace"),
                new(r, "trash_namespace_bytes", "The capacity of those volumes"),
            ],
            uncovered: [
                new(r, "uncovered_claims", "Claims, other than scratch, whose disk an uninstall would destroy"),
                new(r, "uncovered_bytes", "The capacity of those disks"),
            ],
            alerts: [
                new(r, "empty_replacements", "Claims on a new disk while their former one is in the trash"),
                new(r, "expiring_volumes", "Volumes in the trash that are about to expire"),
            ],
            held_volumes: new(r, "held_volumes", "Volumes whose claim is gone, and that only the backstop keeps"),
            registered: new(r, "registered", "Whether the validating webhook configuration exists"),
            audit_lost: new(r, "audit_records_lost", "Audit records dropped because standard output was blocked"),
            events_dropped: new(r, "events_dropped", "Events that could not be written"),
            registry,
        };
        metrics.set_trash([]);
        ["full", "terminating", "error"].into_iter().for_each(|reason| metrics.count_missed_keep(reason, false));
        metrics
    }

    pub fn count_decision(&self, kind: Kind, rule: &'static str, decision: Decision, took: Duration) {
        let resource = ("resource", kind.api().plural);
        self.decisions.get_or_create(&[resource, ("rule", rule), ("decision", decision.as_str())]).inc();
        self.latency.get_or_create(&[resource]).observe(took.as_secs_f64());
    }

    pub fn count_bad_request(&self, reason: &'static str) {
        self.bad_requests.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn count_repair(&self, hazard: HazardKind) {
        self.repairs.get_or_create(&[("hazard", hazard.as_str())]).inc();
    }

    pub fn count_secret_copy(&self, outcome: &'static str) {
        self.secret_copies.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn count_trash(&self, step: TrashStep) {
        self.trash_operations.get_or_create(&[("operation", step.as_str())]).inc();
    }

    /// Counts a missed keep, unless it did not really happen. Either way the series then exists.
    pub fn count_missed_keep(&self, reason: &'static str, happened: bool) {
        self.missed_keeps.get_or_create(&[("reason", reason)]).inc_by(happened.into());
    }

    /// Sets the gauge of each of `kinds` to how often it is in `found`.
    pub fn set_hazards(&self, kinds: &[HazardKind], found: &[HazardKind]) {
        for kind in kinds {
            let count = found.iter().filter(|found| *found == kind).count();
            self.hazards.get_or_create(&[("hazard", kind.as_str())]).set(count as i64);
        }
    }

    /// Sets the trash's gauges from the namespace and the size of each volume in it.
    pub fn set_trash<'a>(&self, volumes: impl IntoIterator<Item = (&'a str, u64)>) {
        let mut by_namespace: HashMap<&str, Tally> = HashMap::new();
        volumes.into_iter().for_each(|(namespace, bytes)| by_namespace.entry(namespace).or_default().add(bytes));
        let mut largest: Vec<(&str, Tally)> = by_namespace.into_iter().collect();
        largest.sort_by_key(|(namespace, tally)| (Reverse(tally.bytes), *namespace));
        set_pair(&self.trash, largest.iter().map(|(_, tally)| *tally).sum());
        let rest = largest.split_off(largest.len().min(NAMED_NAMESPACES)).into_iter().map(|(_, tally)| tally).sum();
        self.trash_by_namespace.iter().for_each(Family::clear);
        for (namespace, tally) in largest.into_iter().chain([("(other)", rest)]) {
            let labels = [("claim_namespace", namespace.to_owned())];
            set_pair(&self.trash_by_namespace.each_ref().map(|family| family.get_or_create(&labels).clone()), tally);
        }
    }

    /// Sets the alerts' gauges from the namespace of each volume that counts.
    pub fn set_alerts<'a, I: Iterator<Item = &'a str>>(&self, replaced: I, expiring: I) {
        for (family, namespaces) in self.alerts.iter().zip([replaced, expiring]) {
            let mut counts = HashMap::from([("(other)", 0)]);
            for namespace in namespaces {
                let has_room = counts.len() <= ALERTED_NAMESPACES || counts.contains_key(namespace);
                *counts.entry(if has_room { namespace } else { "(other)" }).or_default() += 1;
            }
            family.clear();
            counts
                .into_iter()
                .for_each(|(name, count)| _ = family.get_or_create(&[("claim_namespace", name.into())]).set(count));
        }
    }

    pub fn set_uncovered(&self, claims: Tally) {
        set_pair(&self.uncovered, claims);
    }

    pub fn set_expiry(&self, certificate: &'static str, unix_seconds: i64) {
        self.certificates.get_or_create(&[("certificate", certificate)]).set(unix_seconds);
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

#[test]
fn the_trash_by_namespace_has_a_bounded_number_of_series_that_add_up() {
    let (metrics, names) =
        (Metrics::new(&ApiMetrics::default()), (0..100).map(|n| format!("team-{n}")).collect::<Vec<_>>());
    metrics.set_trash([("emptied", 1 << 40)]);
    metrics.set_trash(names.iter().map(String::as_str).zip(1..));
    let text = metrics.render();
    let sum = |labels: &[&str]| holdfast_support::server::sum_metric(&text, "holdfast_trash_namespace_bytes", labels);
    assert_eq!([sum(&[]), sum(&["team-99"]), sum(&["(other)"])], [5050.0, 100.0, 3240.0]);
    assert_eq!(text.matches("holdfast_trash_namespace_bytes{").count(), NAMED_NAMESPACES + 1);
}
