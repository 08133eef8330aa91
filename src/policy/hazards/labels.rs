//! Labels of Holdfast's that do nothing.

use super::{Hazard, HazardKind};
use crate::model::labels::IneffectiveLabel;
use crate::model::text::shell;
use crate::model::{Kind, Meta};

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
