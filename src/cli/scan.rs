//! `holdfast scan`.

use std::fmt::Write;
use std::process::ExitCode;

use console::style;
use serde_json::json;

use super::installation::Installation;
use super::output::{Output, note, spinner, table};
use super::target::not_found;
use super::{ERROR, Globals, Result};
use crate::cluster::if_allowed;
use crate::model::text::{counted, printable};
use crate::model::{Kind, PartialObject};
use crate::policy::hazards::{Hazard, Severity};
use crate::repair::scan::Scan;

/// List the storage that is at risk or stuck, worst first, each with its fix
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 when clean, 1 with findings, and 2 on an error or if something could not be read.

Examples:
  holdfast scan -A
  holdfast scan -n shop -o json")]
pub struct Args {
    /// Scan every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let (session, Installation { config, .. }) = globals.connect_to_installation().await?;
    let cluster = &session.reader.cluster;
    let namespace = if args.all_namespaces { "" } else { &session.namespace };
    let home = Kind::Namespace.global(namespace);
    if !args.all_namespaces && matches!(if_allowed(cluster.get::<PartialObject>(&home).await)?, Some(None)) {
        return Err(not_found(&home).into());
    }

    let bar = spinner("[{bar:24}] {msg} ({elapsed})");
    bar.set_length(Scan::KINDS.len() as u64);
    let count = std::sync::atomic::AtomicU64::new(0);
    let progress = |kind: Kind| {
        let count = count.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        if count.is_multiple_of(100) {
            bar.set_position(Scan::KINDS.iter().take_while(|earlier| **earlier != kind).count() as u64);
            bar.set_message(format!("reading {}, {count} objects so far", kind.api().plural));
        }
    };
    let mut scan = Scan::new(&session.reader, &config, namespace, &progress);
    scan.workloads().await?;
    scan.volumes().await?;
    bar.finish_and_clear();

    let Scan { mut hazards, unread, .. } = scan;
    hazards.sort_by(|a, b| (a.severity, a.hazard, &a.object).cmp(&(b.severity, b.hazard, &b.object)));
    let unread: Vec<String> = unread.into_iter().map(|error| error.action).collect();
    let report = json!({"hazards": hazards, "unread": unread});
    args.output.show(&report, || describe(&hazards, unread.is_empty()))?;
    if !unread.is_empty() {
        note(&format!("error: the scan is incomplete: you may not {}", printable(&unread.join(", "))));
        return Ok(ExitCode::from(ERROR));
    }
    Ok(ExitCode::from(u8::from(!hazards.is_empty())))
}

fn describe(hazards: &[Hazard], is_complete: bool) -> String {
    if hazards.is_empty() {
        return if is_complete { "No hazards found." } else { "No hazards in the part that could be read." }.into();
    }
    let row = |h: &Hazard| [h.severity.to_string(), h.hazard.to_string(), h.object.namespace.clone(), h.object.short()];
    let table = table(["SEVERITY", "HAZARD", "NAMESPACE", "OBJECT"], hazards.iter().map(row));
    let mut lines = table.lines();
    let mut text = format!("{}\n", lines.next().unwrap_or_default());
    for (line, hazard) in lines.zip(hazards) {
        let line = if hazard.severity == Severity::DataLoss { style(line).red() } else { style(line).yellow() };
        let _ = writeln!(text, "{}\n  {}\n  fix: {}", line.bold(), printable(&hazard.outcome), printable(&hazard.fix));
        if let Some(call_off) = &hazard.call_off {
            let _ = writeln!(text, "  or call it off: {}", printable(call_off));
        }
    }
    text + &format!("\n{} found.", counted(hazards.len(), "hazard"))
}
