//! Settings that are no longer supported. A config that has one is refused with the step that its author must take.
//!
//! The chart's `holdfast.refuseRemovedSettings` says the same at `helm upgrade`, before any replica is replaced.

use serde_json::Value;

pub fn check(settings: &Value) -> Result<(), String> {
    let Some(trash) = member(settings, "trash") else { return Ok(()) };
    if member(trash, "rememberFor").is_some() {
        return Err("trash.rememberFor was removed, as a refusal no longer keeps a disk: delete the key".into());
    }
    let classes = member(trash, "storageClasses").and_then(Value::as_object).into_iter().flatten();
    let classes = classes.map(|(name, class)| (format!("trash.storageClasses.{}", name.escape_debug()), class));
    let is_risky = |section: &Value| {
        member(section, "scope").and_then(Value::as_str).is_some_and(|scope| scope.eq_ignore_ascii_case("risky"))
    };
    match [("trash".into(), trash)].into_iter().chain(classes).find(|(_, section)| is_risky(section)) {
        Some((path, _)) => Err(format!(
            "{path}.scope: the scope risky was removed: set it to auto, which also keeps the disks of an uninstall \
             for a while, or to off"
        )),
        None => Ok(()),
    }
}

fn member<'a>(section: &'a Value, key: &str) -> Option<&'a Value> {
    section.as_object()?.iter().find(|(spelled, _)| spelled.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}
