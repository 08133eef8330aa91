//! `holdfast approve`.

use std::process::ExitCode;

use jiff::Timestamp;
use serde_json::json;

use super::output::{Output, note};
use super::target::{Target, not_found};
use super::{Globals, Result};
use crate::model::{Kind, PartialObject, keys};
use crate::policy::approval;

/// Let one claim or volume be deleted within the next hour
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdfast approve pvc/data-db-0 -n shop --reason 'disk is corrupt'
  holdfast approve pv/pvc-5f1c --revoke")]
pub struct Args {
    #[command(flatten)]
    target: Target,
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
    let target = args.target.parse(&[Kind::Claim, Kind::Volume])?;
    let session = globals.connect().await?;
    let (object, cluster) = (target.within(&session.namespace), &session.reader.cluster);
    let live: PartialObject = cluster.get(&object).await?.ok_or_else(|| not_found(&object))?;
    let uid = &live.metadata.uid;

    let PartialObject { metadata } = match (args.dry_run, args.revoke) {
        (true, _) => live.clone(),
        (_, false) => cluster.approve(&object, uid, args.reason.as_deref()).await?,
        (_, true) => {
            let none = json!({keys::APPROVE: null, keys::APPROVED_BY: null, keys::APPROVED_AT: null, keys::APPROVAL_REASON: null});
            cluster.annotate(&object, uid, none).await?
        }
    };
    let is_approved = matches!(approval::check(&metadata, Timestamp::now()), Ok(Some(_)));
    let (by, at) = (metadata.annotation(keys::APPROVED_BY), metadata.annotation(keys::APPROVED_AT));
    let report = json!({"object": object, "uid": uid, "approved": is_approved, "approvedBy": by, "approvedAt": at});
    args.output.show(&report, || match (args.dry_run, args.revoke) {
        (true, _) => format!("Dry run: the approval of {object} was not changed."),
        (_, true) => format!("The deletion of {object} is no longer approved."),
        _ if is_approved => {
            format!("The deletion of {object} is approved for an hour: kubectl delete {}", object.args())
        }
        _ => format!(
            "Holdfast did not stamp the approval of {object}, so it does not count; repeat this once it is running."
        ),
    })?;
    if !args.revoke && metadata.is_protected() {
        note(&format!("note: it is labelled {}=true, which no approval lifts", keys::PROTECT));
    }
    Ok(ExitCode::SUCCESS)
}
