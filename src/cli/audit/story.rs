//! `holdfast audit --claim`: one short line for each thing that a person did, and for what became of the disk.

use super::{home, object, trace};
use crate::cli::output::table;
use crate::model::text::clip;
use crate::model::units::show_time;
use crate::model::{Decision, Kind, User};
use crate::report::audit::AuditRecord;

pub fn tell(records: &[AuditRecord]) -> String {
    let lines: Vec<_> = records.iter().filter_map(|record| Some((record, deed(record)?))).collect();
    let rows =
        lines.chunk_by(|(a, one), (b, other)| a.user == b.user && home(a) == home(b) && one == other).map(|alike| {
            let ((record, deed), times) = (&alike[0], alike.len());
            let user = if User::named(&record.user).is_control_plane() { record.user.rsplit(':').next() } else { None };
            let repeats =
                if times > 1 && record.decision == Decision::Deny { format!(", {times} times") } else { String::new() };
            [
                show_time(record.time),
                home(record).into(),
                user.unwrap_or(&record.user).into(),
                format!("{deed}{repeats}{}", trace(record).unwrap_or_default()),
            ]
        });
    table(["TIME", "NAMESPACE", "WHO", "WHAT"], rows)
}

/// None for a dry run, and for a request that changed nothing about the claim.
fn deed(record: &AuditRecord) -> Option<String> {
    let rule = record.rules.first().map_or("", |rule| rule);
    let disk = record.volume.as_ref().map(|volume| format!("disk {}", clip(&volume.name, 15))).unwrap_or_default();
    let subject = if record.resource == Kind::Claim.api().plural { "the claim".into() } else { object(record) };
    let (verb, done) = match &*record.operation {
        _ if record.dry_run => return None,
        "TRASH" => return Some(step(rule)?.replace("{}", if disk.is_empty() { &subject } else { &disk })),
        "REPAIR" => return Some(format!("repaired {subject} [{rule}]")),
        "DELETE" => ("delete", "deleted"),
        _ if rule.is_empty() => return None,
        "CREATE" => ("create", "created"),
        _ => ("change", "changed"),
    };
    if record.decision == Decision::Deny {
        return Some(format!("tried to {verb} {subject}: refused [{rule}]"));
    }
    let despite = (!rule.is_empty()).then(|| format!(" [{rule}]"));
    let how = record.allowed_by.as_ref().map(|waiver| format!(" ({waiver})")).or(despite).unwrap_or_default();
    let fate = record.volume.as_ref().map(|volume| format!("; {disk} is {}", volume.fate)).unwrap_or_default();
    Some(format!("{done} {subject}{how}{fate}"))
}

/// None for a step that only follows from the one before it.
fn step(name: &str) -> Option<&'static str> {
    Some(match name {
        "keep" => "put {} in the trash",
        "keep-secret" => "kept a copy of {}",
        "miss" | "miss-secret" => "could not keep {}",
        "extend" => "gave {} more time",
        "dismiss" => "said that the loss of {} was meant",
        "expire" => "destroyed {}, as its time was over",
        "purge" => "purged {}",
        "replace" => "gave up {} for a fresh one",
        "restore" => "began to restore {}",
        "withdraw" => "called off the restore of {}",
        "finish" => "restored {}",
        "drop" => "took {} out of the trash",
        _ => return None,
    })
}
