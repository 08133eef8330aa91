//! A status, as people read it.

use std::time::Duration;

use itertools::Itertools;

use super::row::Row;
use super::{Advice, Status, Totals};
use crate::cli::output::table;
use crate::cli::trash::NOTHING_SHOWN;
use crate::model::Decision;
use crate::model::text::{counted, few, printable};
use crate::model::units::{Tally, show_bytes, show_duration, show_time};
use crate::policy::trash::fate::DiskFate;

fn amount(tally: Tally, noun: &str) -> String {
    format!("{} ({})", counted(tally.count, noun), show_bytes(tally.bytes))
}

pub fn describe(status: &Status) -> String {
    let mut lines =
        Vec::from_iter(status.down.as_ref().map(|down| format!("{}.\n  fix: {}\n", down.outcome, down.fix)));
    let Totals { destroyed, scratch, kept, retained, .. } = status.totals;
    if status.claims.is_empty() {
        lines.push(if status.only_unused { "No claim is unused." } else { "There are no claims." }.into());
    } else {
        let header = ["NAMESPACE", "CLAIM", "SIZE", "CLASS", "USED BY", "DELETION", "DISK, IF THE CLAIM GOES"];
        lines.extend([table(header, status.claims.iter().map(cells)), String::new()]);
        let scratch = (scratch.count > 0).then_some(("Scratch", scratch));
        let totals = [("Destroyed", destroyed), ("Kept", kept), ("Retained", retained)].into_iter().chain(scratch);
        lines.push(totals.map(|(fate, tally)| format!("{fate}: {}.", amount(tally, "claim"))).join(" "));
    }
    if status.only_unused {
        let all = status.claims.iter().map(|row| Tally { count: 1, bytes: row.bytes }).sum();
        lines.extend((!status.claims.is_empty()).then(|| format!("Unused in all: {}.", amount(all, "claim"))));
    }
    if status.totals.covered.count > 0 {
        lines.push(format!("The backstop covers {}.", amount(status.totals.covered, "claim")));
    }
    lines.extend(status.trash.map(|trash| match trash.count {
        0 if status.is_team => NOTHING_SHOWN.into(),
        0 => "The trash is empty.".into(),
        _ => format!("The trash holds {}.", amount(trash, "volume")),
    }));
    if status.left_behind.count > 0 {
        lines.push(format!("Released and Retain, and so billed for ever: {}.", amount(status.left_behind, "volume")));
    }
    lines.extend(status.hazards.iter().map(|hazard| {
        let advice: Vec<String> = hazard.advice().iter().map(|advice| format!("\n  {}", printable(advice))).collect();
        format!("Claim {}: {}.{}", hazard.object.qualified(), printable(&hazard.outcome), advice.concat())
    }));
    if let Some(Advice { command, covers, .. }) = &status.advice {
        lines.push(format!("To keep the disks of {}: {command}", amount(*covers, "more claim")));
    }
    if !status.secrets && kept.count + retained.count > 0 {
        lines.push(
            "Generated passwords are not kept with the disks; the chart value config.trash.secrets=true keeps them."
                .into(),
        );
    }
    let left_out = destroyed.count.saturating_sub(status.advice.as_ref().map_or(0, |advice| advice.covers.count));
    if left_out > 0 && status.down.is_none() {
        lines.push(format!(
            "A label, a class, the cap or an excluded namespace leaves out {}.",
            counted(left_out, "claim")
        ));
    }
    if !status.unread.is_empty() {
        lines.push(format!("Left out, because you may not: {}.", printable(&status.unread.join(", "))));
    }
    lines.extend(status.undecodable.iter().map(|object| format!("Left out, because it cannot be decoded: {object}")));
    lines.join("\n")
}

fn cells(row: &Row) -> [String; 7] {
    let used_by = match &row.used_by {
        None => "unknown".into(),
        _ if !row.parked.is_empty() => format!("{}, parked", few(&row.parked)),
        _ if row.is_unused() => {
            row.unused_since.map_or("nothing".into(), |at| format!("nothing since {}", show_time(at)))
        }
        Some(users) => few(users),
    };
    let deletion = match row.deletion {
        _ if row.terminating => "under way",
        None => "unknown",
        Some(Decision::Deny) if row.protected => "protected",
        Some(Decision::Deny) => "refused",
        Some(Decision::Warn | Decision::Allow) => "passes",
    };
    let mut disk = match (row.fate, row.kept_for_seconds, &row.reason) {
        (None, ..) => "none".into(),
        (Some(DiskFate::Kept), Some(seconds), _) => format!("kept for {}", show_duration(Duration::from_secs(seconds))),
        (Some(fate), ..) if row.scratch => format!("{fate}: it is scratch"),
        (Some(fate), _, Some(reason)) => format!("{fate}: {reason}"),
        (Some(fate), ..) => fate.to_string(),
    };
    if row.covered == Some(true) {
        disk += ", even with Holdfast down";
    }
    if row.unless_retained {
        disk += " (if its volume is Retain, it stays for good)";
    }
    let class = row.storage_class.as_deref().filter(|class| !class.is_empty()).unwrap_or("none").into();
    [row.namespace.clone(), row.claim.clone(), show_bytes(row.bytes), class, used_by, deletion.into(), disk]
}
