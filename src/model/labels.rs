//! Which of Holdfast's labels count on which kind, and what is wrong with one that does nothing.
//!
//! The chart's `holdfast.cel.setsIneffectiveLabel` holds the same table.

use std::fmt;

use super::meta::StringMap;
use super::text::clip;
use super::{AutoRestore, Kind, Mode, TrashScope, keys, units};

const SETTINGS: [&str; 5] = [keys::PROTECT, keys::MODE, keys::TRASH_SCOPE, keys::RETENTION, keys::AUTO_RESTORE];
/// The built-in kinds on which labels are checked, workloads before what they make.
pub const CHECKED_KINDS: [Kind; 11] = [
    Kind::Namespace,
    Kind::StatefulSet,
    Kind::Deployment,
    Kind::DaemonSet,
    Kind::CronJob,
    Kind::Job,
    Kind::Pod,
    Kind::Claim,
    Kind::Volume,
    Kind::StorageClass,
    Kind::Node,
];

/// A label that is meant for Holdfast, and that does not do what it says.
#[derive(Debug)]
pub struct IneffectiveLabel {
    pub key: String,
    pub value: String,
    why: String,
    /// The key and value that were probably meant, if they count on this kind.
    pub correction: Option<(&'static str, String)>,
}

/// Whether a label's key is Holdfast's, or a near miss such as `holdfast.io/protect`.
pub fn is_meant_for_holdfast(key: &str) -> bool {
    let has_our_name = |(prefix, name): (&str, &str)| {
        prefix.starts_with("holdfast") && SETTINGS.iter().any(|known| known.strip_prefix(keys::PREFIX) == Some(name))
    };
    key.starts_with(keys::PREFIX) || key.starts_with("holdfast.dev.") || key.split_once('/').is_some_and(has_our_name)
}

/// Whether the label counts on this kind, and the words for where it does.
fn counts_on(key: &str, kind: Kind) -> (bool, &'static str) {
    let holds_claims = kind.is_stateful() || matches!(kind, Kind::Claim | Kind::Namespace);
    match key {
        keys::PROTECT => (holds_claims, "a claim, a StatefulSet, a known kind or a namespace"),
        keys::TRASH_SCOPE => (
            holds_claims || matches!(kind, Kind::Deployment | Kind::CronJob),
            "a claim, a StatefulSet, a Deployment, a CronJob, a known kind or a namespace",
        ),
        keys::AUTO_RESTORE => {
            (matches!(kind, Kind::Claim | Kind::Namespace), "a claim, a claim template or a namespace")
        }
        _ => (kind == Kind::Namespace, "a namespace"),
    }
}

/// The value as the label needs it, if it can be told what was meant; and the words for what the label takes.
fn spelled_right(key: &str, value: &str) -> (Option<String>, &'static str) {
    let switch = |on: &str, off: &str| match value.to_lowercase().as_str() {
        "true" | "yes" | "on" | "enabled" | "1" => Some(on.to_owned()),
        "false" | "no" | "off" | "disabled" | "0" => Some(off.to_owned()),
        _ => None,
    };
    match key {
        keys::PROTECT => (switch("true", "false"), "true"),
        keys::MODE => (value.parse::<Mode>().ok().map(|mode| mode.to_string()), "enforce, warn, audit or off"),
        keys::AUTO_RESTORE => {
            let exact = value.parse::<AutoRestore>().ok().map(|_| value.to_owned());
            (exact.or_else(|| switch("always", "off")), "deployers, always or off")
        }
        keys::TRASH_SCOPE => {
            let exact = value.parse::<TrashScope>().ok().map(|_| value.to_owned());
            (exact.or_else(|| switch("auto", "off")).or_else(|| Some("auto".into())), "off, auto or all")
        }
        _ => (
            units::duration(value).ok().filter(|time| time.as_secs() > 0).map(|_| value.into()),
            "a duration such as 7d",
        ),
    }
}

impl IneffectiveLabel {
    pub fn among(kind: Kind, labels: &StringMap) -> impl Iterator<Item = Self> {
        labels.iter().filter_map(move |(key, value)| Self::of(kind, key, value))
    }

    fn of(kind: Kind, key: &str, value: &str) -> Option<Self> {
        if !is_meant_for_holdfast(key) || (kind == Kind::Volume && [keys::KEPT_FROM, keys::COVERED].contains(&key)) {
            return None;
        }
        let found = |why: String, correction| Some(Self { key: key.into(), value: value.into(), why, correction });
        let name = |key: &str| clip(key.rsplit(['/', '.']).next().unwrap_or(key), 63).to_lowercase();
        let distance = |known: &&str| strsim::damerau_levenshtein(&name(known), &name(key));
        let is_near = |known: &&str| distance(known) <= 2 || name(key).starts_with(&name(known));
        let Some(meant) = SETTINGS.into_iter().filter(is_near).min_by_key(distance) else {
            return found("Holdfast has no such label".into(), None);
        };
        let ((counts, places), (right, takes)) = (counts_on(meant, kind), spelled_right(meant, value));
        match right {
            _ if !counts => found(format!("{meant} counts only on {places}"), None),
            right if meant != key => found(format!("the key is {meant}"), right.map(|right| (meant, right))),
            Some(right) if right == value => None,
            right => found(format!("its value must be {takes}"), right.map(|right| (meant, right))),
        }
    }
}

impl fmt::Display for IneffectiveLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_unknown_scope = self.key == keys::TRASH_SCOPE && self.correction.is_some();
        let effect = if is_unknown_scope { "counts as auto" } else { "does nothing" };
        write!(f, "the label {}={} {effect}: {}", clip(&self.key, 80), clip(&self.value, 63), self.why)
    }
}

#[test]
fn tells_what_a_label_was_meant_to_be() {
    for (kind, label, expected) in [
        (Kind::Claim, "holdfast.dev/protect=true", "fine"),
        (Kind::Claim, "holdfast.dev/protect=false", "fine"),
        (Kind::Claim, "holdfast.dev/protect=yes", "holdfast.dev/protect=true"),
        (Kind::Claim, "holdfast.dev/protected=true", "holdfast.dev/protect=true"),
        (Kind::Claim, "holdfast.io/protect=True", "holdfast.dev/protect=true"),
        (Kind::Claim, "holdfast.dev/trash=true", "holdfast.dev/trash=auto"),
        (Kind::Claim, "holdfast.dev/trash=risky", "holdfast.dev/trash=auto"),
        (Kind::Claim, "holdfast.dev/trash=All", "fine"),
        (Kind::Claim, "holdfast.dev/mode=off", "remove"),
        (Kind::Claim, "holdfast.dev/auto-restore=off", "fine"),
        (Kind::StatefulSet, "holdfast.dev/auto-restore=off", "remove"),
        (Kind::Claim, "holdfast.dev/approve-deletion=1", "remove"),
        (Kind::Claim, "holdfast.example.com/team=db", "fine"),
        (Kind::Deployment, "holdfast.dev/protect=true", "remove"),
        (Kind::Deployment, "holdfast.dev/trash=all", "fine"),
        (Kind::Namespace, "holdfast.dev/mode=Enforce", "holdfast.dev/mode=enforce"),
        (Kind::Namespace, "holdfast.dev/mdoe=warn", "holdfast.dev/mode=warn"),
        (Kind::Namespace, "holdfast.dev/auto-restore=always", "fine"),
        (Kind::Namespace, "holdfast.dev/autorestore=false", "holdfast.dev/auto-restore=off"),
        (Kind::Namespace, "holdfast.dev/retention=7d", "fine"),
        (Kind::Namespace, "holdfast.dev/retention=1M", "remove"),
        (Kind::Volume, "holdfast.dev/kept-from=shop", "fine"),
    ] {
        let (key, value) = label.split_once('=').unwrap();
        let found = IneffectiveLabel::of(kind, key, value).map(|found| found.correction);
        let found =
            found.map_or("fine".into(), |meant| meant.map_or("remove".into(), |(key, value)| format!("{key}={value}")));
        assert_eq!(found, expected, "{label}");
    }
}
