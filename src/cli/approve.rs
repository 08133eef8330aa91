//! `holdfast approve`.

use anyhow::ensure;
use serde_json::{Value, json};

use super::output::{Output, note};
use super::target::{Targets, not_found};
use super::{Globals, Result};
use crate::cluster::{Cluster, Query};
use crate::model::{Kind, Meta, PartialObject, Ref, keys};
use crate::policy::approval;

/// Let claims or volumes be deleted within the next hour
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdfast approve pvc/data-db-0 -n shop --reason 'disk is corrupt'
  holdfast approve pvc/data-db-0 pvc/wal-db-0 -n shop
  holdfast approve -l app.kubernetes.io/instance=db -n shop
  holdfast approve pv/pvc-5f1c --revoke")]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Every claim of the namespace that this label selector matches
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "words", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// Why, for the audit log and the trash
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Withdraw the approval
    #[arg(long, conflicts_with = "reason")]
    revoke: bool,
    /// Change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let named = if args.selector.is_some() { Vec::new() } else { args.targets.parse(&[Kind::Claim, Kind::Volume])? };
    let session = globals.connect().await?;
    let (cluster, is_one) = (&session.reader.cluster, named.len() == 1);
    // All are looked up first, so that a misspelt name changes nothing.
    let mut found: Vec<(Ref, Meta)> = Vec::new();
    for object in named.into_iter().map(|target| target.within(&session.namespace)) {
        let live: PartialObject = cluster.get(&object).await?.ok_or_else(|| not_found(&object))?;
        found.push((object, live.metadata));
    }
    if let Some(selector) = &args.selector {
        let query = Query::new(Kind::Claim, &session.namespace).labels(selector).metadata_only();
        found = cluster
            .list(&query, |live: PartialObject| Some((live.metadata.to_ref(Kind::Claim), live.metadata)))
            .await?;
        ensure!(!found.is_empty(), "no claim in namespace {} matches {selector}", session.namespace);
    }

    let (mut reports, mut lines) = (Vec::new(), Vec::new());
    for (object, live) in found {
        let (report, line) = approve(cluster, &args, &object, live).await?;
        reports.push(report);
        lines.push(line);
    }
    args.output.show(&if is_one { reports.remove(0) } else { reports.into() }, || lines.join("\n"))?;
    Ok(())
}

/// Approves one object or withdraws its approval. Returns what to report, as data and as a sentence.
async fn approve(cluster: &Cluster, args: &Args, object: &Ref, live: Meta) -> Result<(Value, String)> {
    let metadata = match (args.dry_run, args.revoke) {
        (true, _) => live,
        (_, false) => cluster.approve(object, &live.uid, args.reason.as_deref()).await?,
        (_, true) => cluster.annotate(object, &live.uid, approval::withdrawn()).await?,
    };
    if !args.revoke && metadata.is_protected() {
        note(&format!("note: {object} is labelled {}=true, which no approval lifts", keys::PROTECT));
    }
    let is_approved = matches!(approval::check(&metadata, cluster.now()), Ok(Some(_)));
    let (by, at) = (metadata.annotation(keys::APPROVED_BY), metadata.annotation(keys::APPROVED_AT));
    let report =
        json!({"object": object, "uid": metadata.uid, "approved": is_approved, "approvedBy": by, "approvedAt": at});
    let line = match (args.dry_run, args.revoke) {
        (true, _) => format!("Dry run: the approval of {object} was not changed."),
        (_, true) => format!("The deletion of {object} is no longer approved."),
        _ if is_approved => {
            format!("The deletion of {object} is approved for an hour: kubectl delete {}", object.args())
        }
        _ => format!(
            "Holdfast did not stamp the approval of {object}, so it does not count; repeat this once it is running."
        ),
    };
    Ok((report, line))
}
