//! `holdfast replace`.

use anyhow::ensure;
use itertools::Itertools;

use super::confirmation::{Confirmation, show_plan};
use super::output::print;
use super::target::Targets;
use super::{Globals, Result};
use crate::model::Kind;
use crate::model::names::split_ordinal;
use crate::model::text::few;
use crate::trash::{Trash, permissions, replace};

/// Give a StatefulSet's replica fresh disks, and keep the old ones in the trash
#[derive(clap::Args)]
#[command(after_help = "\
Name some claims of one replica, or its pod for all of them.
The pod is evicted, so a PodDisruptionBudget holds. If it is interrupted, run it again.

Examples:
  holdfast replace pvc/data-db-2 -n shop
  holdfast replace pod/db-2 -n shop --dry-run")]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Go ahead even if this claim was replaced in the last ten minutes
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    confirmation: Confirmation,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let named = args.targets.parse(&[Kind::Claim, Kind::Pod])?;
    let (session, installation) = globals.connect_to_installation().await?;
    let (reader, namespace) = (&session.reader, &session.namespace);
    let role = permissions::role(&reader.cluster, namespace).await?;
    let trash = Trash { reader, config: &installation.config, user: &session.user.name, role };
    let mut claims = Vec::new();
    for object in named.iter().map(|object| object.within(namespace)) {
        claims.extend(if object.kind == Kind::Pod { replace::claims_of(trash, &object).await? } else { vec![object] });
    }
    let claims = claims.into_iter().unique().collect_vec();
    let replicas = claims.iter().filter_map(|claim| split_ordinal(&claim.name)).map(|(_, ordinal)| ordinal);
    ensure!(replicas.dedup().count() <= 1, "replace one replica at a time, so that the others can fill its new disks");

    let mut plans = Vec::new();
    for claim in &claims {
        match replace::plan(trash, claim, &claims, args.again).await? {
            Some(plan) => plans.push(plan),
            None => {
                _ = print(&format!("The disk of {claim} has only just been replaced; --again replaces it once more."))
            }
        }
    }
    if plans.is_empty() {
        return Ok(());
    }
    // The pod is evicted once, after every claim has been deleted.
    let steps = plans.iter().flat_map(|plan| plan.steps.iter().enumerate()).sorted_by_key(|(index, _)| *index);
    let title = format!("Replace the disk of {} in {namespace}:", few(plans.iter().map(|plan| &plan.target)));
    show_plan(&title, steps.map(|(_, step)| step).unique());
    installation.source.note_if_nothing_expires();
    if args.confirmation.confirm()? {
        for stops_no_pod in [true, false] {
            for plan in &mut plans {
                args.confirmation.drive(async || plan.step(trash, stops_no_pod).await).await?;
            }
        }
        for replace::Plan { target, volume, .. } in plans {
            print(&format!("Replaced the disk of {target}. To undo: holdfast restore pv/{volume}"));
        }
    }
    Ok(())
}
