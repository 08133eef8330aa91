//! `holdfast audit`.

mod repeats;
mod source;
mod story;
mod summary;
mod traces;

use std::path::PathBuf;

use itertools::Itertools;
use jiff::Timestamp;
use wildmatch::WildMatch;

use self::repeats::Repeats;
use self::summary::{GroupBy, Summary};
use super::output::{Format, Output, note, print_verbatim};
use super::selection::When;
use super::{Globals, Result};
use crate::model::text::{counted, printable, printable_document};
use crate::model::units::show_time;
use crate::model::{Decision, Kind, Rule};
use crate::report::audit::{AuditRecord, Source};
use crate::report::audit_reader::AuditReader;

/// Show who deleted what, from the audit log in the cluster, in files or on standard input
#[derive(clap::Args)]
#[command(after_help = "\
In a cluster it reads the running replicas' logs. Where those do not reach back, or you may not read them, it adds what the history, the trash's records and Holdfast's Events still know.

Examples:
  holdfast audit --decision deny --since 24h
  holdfast audit --claim data-db-0 -n shop
  holdfast audit --summary --by namespace monday.log.gz tuesday.json
  kubectl logs -n holdfast deploy/holdfast | holdfast audit --user 'system:serviceaccount:ci:*' -o json")]
pub struct Args {
    /// Log files; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// In every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only objects of this name; * and ? are wildcards
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    name: Option<WildMatch>,
    /// Only this user
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    user: Option<WildMatch>,
    /// Only where this rule objected
    #[arg(long)]
    rule: Option<String>,
    /// Only allow, warn or deny
    #[arg(long)]
    decision: Option<Decision>,
    /// Only since this time: a duration such as 2h, a date in UTC, or an RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Only before this time, which is written as for --since
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// Show one claim's history, in order of time
    #[arg(long, value_name = "NAME")]
    claim: Option<String>,
    /// Count what enforce mode refuses or would refuse. The control plane's retries are counted separately
    #[arg(long, conflicts_with = "claim")]
    summary: bool,
    /// What the summary counts by, besides the rule
    #[arg(long, value_enum, default_value_t, requires = "summary", ignore_case = true)]
    by: GroupBy,
    /// Read the replicas' logs from before their last restart
    #[arg(long, conflicts_with = "files")]
    previous: bool,
    #[command(flatten)]
    output: Output,
}

fn glob(text: &str) -> Result<WildMatch, String> {
    Ok(WildMatch::new(text))
}

fn time(text: &str) -> Result<Timestamp, String> {
    Ok(text.parse::<When>()?.at(Timestamp::now()))
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let (mut story, mut period) = (Vec::new(), None);
    let (mut summary, mut repeats) = (Summary::new(args.by), Repeats::default());
    let wants_every_record = args.output.format != Format::Table && !args.summary;
    let (mut seen, mut matched, mut shown) = (0, 0, 0u64);
    let mut show = |record: &AuditRecord| {
        shown += 1;
        print_verbatim(&render(record, args.output.format, shown == 1))
    };
    let mut sink = |record: AuditRecord<'static>| {
        let is_wanted =
            args.matches(&record, globals.namespace.as_deref()) && (wants_every_record || !repeats.sees_again(&record));
        if trace(&record).is_none() {
            let (first, last) = period.unwrap_or((record.time, record.time));
            period = Some((record.time.min(first), record.time.max(last)));
        }
        (seen, matched) = (seen + 1, matched + usize::from(is_wanted));
        match (is_wanted, args.summary, &args.claim) {
            (false, ..) => {}
            (_, true, _) => summary.count(&record),
            (_, _, Some(_)) => story.push(record),
            _ => return show(&record),
        }
        true
    };
    let mut reader = AuditReader::default();
    source::read(&args.files, args.previous, globals, &mut reader, &mut sink).await?;

    story.sort_by_key(|record| record.time);
    if args.output.format != Format::Table {
        story.iter().all(&mut show);
    } else if !story.is_empty() {
        print_verbatim(&story::tell(&story));
    }
    if args.summary {
        summary.show(&args.output, matched)?;
    }
    if matched == 0 {
        note(&args.why_none(seen));
    }
    if let Some(period) = period {
        note_period(period, args.since);
    }
    if reader.skipped > 0 {
        note(&format!("Skipped {} that held no audit record, or a cut one.", counted(reader.skipped as usize, "line")));
    }
    Ok(())
}

/// An answer holds only for the time that its input covers.
fn note_period((first, last): (Timestamp, Timestamp), since: Option<Timestamp>) {
    note(&format!("The log covers {} to {}.", show_time(first), show_time(last)));
    if let Some(since) = since.filter(|since| *since < first) {
        note(&format!("warning: --since reaches back to {}, which is before the log begins", show_time(since)));
    }
}

impl Args {
    /// An empty answer must not pass for a clean log when it comes from the wrong file or a misspelt rule.
    fn why_none(&self, seen: usize) -> String {
        match self.rule.as_deref().map(str::parse::<Rule>) {
            _ if seen == 0 => "The log holds no audit record.".into(),
            Some(Err(unknown)) => format!("No records match, and --rule {unknown}."),
            _ => "No records match.".into(),
        }
    }

    fn matches(&self, record: &AuditRecord, namespace: Option<&str>) -> bool {
        let own = (record.resource == Kind::Claim.api().plural).then_some((&*record.namespace, &*record.name));
        let claims = || record.claims.iter().filter_map(|claim| claim.split_once('/')).chain(own);
        let is_here = |found: &str| namespace.is_none_or(|namespace| namespace == found);
        let story = self.claim.as_deref().map(|claim| claim.trim_start_matches("pvc/"));
        (is_here(home(record)) || claims().any(|(namespace, _)| is_here(namespace)))
            && story.is_none_or(|story| claims().any(|(namespace, name)| is_here(namespace) && name == story))
            && self.name.as_ref().is_none_or(|name| name.matches(&record.name))
            && self.user.as_ref().is_none_or(|user| user.matches(&record.user))
            && self.rule.as_ref().is_none_or(|rule| record.rules.iter().any(|found| found.eq_ignore_ascii_case(rule)))
            && self.decision.is_none_or(|decision| decision == record.decision)
            && self.since.is_none_or(|since| since <= record.time)
            && self.until.is_none_or(|until| record.time < until)
    }
}

/// The namespace that a record belongs to: for a volume, its claim's.
fn home<'a>(record: &'a AuditRecord) -> &'a str {
    match &*record.namespace {
        _ if record.resource == Kind::Namespace.api().plural => &record.name,
        "" => record.claims.first().and_then(|claim| claim.split('/').next()).unwrap_or_default(),
        namespace => namespace,
    }
}

/// Where a record comes from, if not from the log.
fn trace(record: &AuditRecord) -> Option<&'static str> {
    match record.source? {
        Source::Log => None,
        Source::TrashRecord => Some(" (from the trash's record)"),
        Source::History => Some(" (from the history)"),
        Source::Event => Some(" (from an Event)"),
    }
}

fn object(record: &AuditRecord) -> String {
    let kind = match &*record.resource {
        "persistentvolumeclaims" => "pvc",
        "persistentvolumes" => "pv",
        plural => plural.trim_end_matches('s'),
    };
    let namespace = if kind == "pv" { home(record) } else { &record.namespace };
    format!("{namespace}/{kind}/{}", record.name).trim_start_matches('/').to_owned()
}

/// Records are shown as they are read, so the columns have fixed widths.
fn render(record: &AuditRecord, format: Format, is_first: bool) -> String {
    let row = |[time, decision, operation, object, user]: [&str; 5]| {
        printable(&format!("{time:22}{decision:10}{operation:11}{object:34}  {user}")).into_owned()
    };
    match format {
        Format::Json => printable_document(serde_json::to_string(record).unwrap_or_default()),
        Format::Yaml => {
            printable_document(format!("---\n{}", serde_saphyr::to_string(record).unwrap_or_default().trim_end()))
        }
        Format::Table => {
            let header = is_first.then(|| row(["TIME", "DECISION", "OPERATION", "OBJECT", "USER"]));
            let user = format!(
                "{}{}",
                record.user,
                if record.dry_run { " (dry run)" } else { trace(record).unwrap_or_default() }
            );
            let line =
                row([&show_time(record.time), record.decision.as_str(), &record.operation, &object(record), &user]);
            let message = (!record.message.is_empty()).then(|| format!("  {}", printable(&record.message)));
            let volume = record.volume.as_ref().map(|volume| format!("  {}", printable(&volume.to_string())));
            header.into_iter().chain([line]).chain(message).chain(volume).join("\n")
        }
    }
}
