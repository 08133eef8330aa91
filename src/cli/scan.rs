//! `holdfast scan`.

use std::fmt::Write;
use std::process::ExitCode;

use console::style;
use serde_json::json;

use super::output::{Output, note, respell, table, with_progress};
use super::target::check_namespace;
use super::{ERROR, Globals, Result};
use crate::model::text::{counted, printable};
use crate::policy::hazards::{Hazard, Severity};
use crate::scan::Scan;

/// List the storage that is at risk or stuck, worst first, each with its fix
#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 when clean, 1 with findings, and 2 on an error or if something could not be read.
In one namespace, what only a cluster's administrator may read is left out.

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

pub async fn run(args: Args, globals: &Globals) -> Result<ExitCode> {
    let (session, installation) = globals.connect_to_installation().await?;
    let (reader, progress) = with_progress(&session.reader);
    let cluster = &reader.cluster;
    let namespace = if args.all_namespaces { "" } else { &session.namespace };
    check_namespace(cluster, namespace).await?;

    let mut scan = Scan::new(&reader, &installation.config, namespace);
    scan.everything().await?;
    progress.finish_and_clear();

    let Scan { mut hazards, unread, .. } = scan;
    hazards.sort_by(|a, b| (a.severity, a.hazard, &a.object).cmp(&(b.severity, b.hazard, &b.object)));
    hazards.splice(..0, installation.outage(&session).await?.map(|outage| installation.hazard(outage)));
    respell(&mut hazards);
    // A team's rights end at its namespace, and that is no error in a scan of it.
    let (beyond, unread): (Vec<_>, Vec<_>) =
        unread.into_iter().partition(|error| error.is_cluster_scoped() && !args.all_namespaces);
    let [beyond, mut unread]: [Vec<String>; 2] =
        [beyond, unread].map(|errors| errors.into_iter().map(|error| error.action.into()).collect());
    unread.extend(cluster.skipped().iter().map(|object| format!("rely on {object}, which cannot be decoded")));
    let report = json!({"hazards": hazards, "unread": unread, "leftToAdministrator": beyond});
    args.output.show(&report, || describe(&hazards, unread.is_empty()))?;
    if !beyond.is_empty() {
        note("note: only a cluster's administrator can check volumes, nodes and attachments");
    }
    if !unread.is_empty() {
        note(&format!("error: the scan is incomplete: you may not {}", unread.join(", ")));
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
        let _ = writeln!(text, "{}\n  {}", line.bold(), printable(&hazard.outcome));
        hazard
            .evidence()
            .into_iter()
            .chain(hazard.advice())
            .for_each(|line| _ = writeln!(text, "  {}", printable(&line)));
    }
    text + &format!("\n{} found.", counted(hazards.len(), "hazard"))
}
