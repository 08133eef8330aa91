//! Labels of Holdfast's that do nothing.

use super::{Hazard, HazardKind};
use crate::model::labels::IneffectiveLabel;
use crate::model::text::shell;
use crate::model::{Kind, Meta, OwnerRef, keys};

/// A hazard for each such label of an object. The fix corrects the label, or else removes it.
pub fn check(kind: Kind, object: &Meta) -> impl Iterator<Item = Hazard> {
    IneffectiveLabel::among(kind, &object.labels).map(move |label| {
        let set = label.correction.as_ref().map(|(key, value)| shell(&format!("{key}={value}")));
        let keeps_key = label.correction.as_ref().is_some_and(|(key, _)| *key == label.key);
        let changes: Vec<String> =
            set.into_iter().chain((!keeps_key).then(|| shell(&format!("{}-", label.key)))).collect();
        let fix = format!("kubectl label {} --overwrite {}", object.to_ref(kind).args(), changes.join(" "));
        let source = if object.controller().is_some() { "; change its template too" } else { "" };
        Hazard::new(HazardKind::IneffectiveLabel, kind, object, format!("{label}{source}"), fix)
    })
}

/// A label on the owner of a claim or a StatefulSet, where that is of a kind which Holdfast does not know. The fix puts
/// the label where it counts.
pub fn on_unknown_owner(kind: Kind, dependent: &Meta, owner: &OwnerRef, live: &Meta) -> Option<Hazard> {
    let missing = |key: &str| Some(format!("{key}={}", live.label(key).filter(|_| dependent.label(key).is_none())?));
    let label = missing(keys::PROTECT).or_else(|| missing(keys::TRASH_SCOPE))?;
    let outcome = format!(
        "the label {label} on its owner {owner} does nothing until config.workloads has an entry for that kind"
    );
    let fix = format!("kubectl label {} {}", dependent.to_ref(kind).args(), shell(&label));
    Some(Hazard::new(HazardKind::IneffectiveLabel, kind, dependent, outcome, fix))
}
