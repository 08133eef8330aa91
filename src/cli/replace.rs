//! `holdfast replace`.

use super::confirmation::{Confirmation, show_plan};
use super::output::print;
use super::target::Target;
use super::{Globals, Result};
use crate::model::Kind;
use crate::trash::{Trash, permissions, replace};

/// Give a StatefulSet's replica a fresh disk, and keep the old one in the trash
#[derive(clap::Args)]
#[command(after_help = "\
The pod is evicted, so a PodDisruptionBudget holds. If it is interrupted, run it again.

Examples:
  holdfast replace pvc/data-db-2 -n shop
  holdfast replace pvc/data-db-2 -n shop --dry-run")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Go ahead even if this claim was replaced in the last ten minutes
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    confirmation: Confirmation,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let target = args.target.parse(&[Kind::Claim])?;
    let (session, installation) = globals.connect_to_installation().await?;
    let (reader, claim) = (&session.reader, target.within(&session.namespace));
    let role = permissions::role(&reader.cluster, &claim.namespace).await?;
    let trash = Trash { reader, config: &installation.config, user: &session.user.name, role };

    let Some(mut plan) = replace::plan(trash, &claim, args.again).await? else {
        print(&format!("The disk of {claim} has only just been replaced; --again replaces it once more."));
        return Ok(());
    };
    show_plan(&format!("Replace the disk of {claim} in {}:", claim.namespace), &plan.steps);
    installation.source.note_if_nothing_expires();
    if args.confirmation.confirm()? {
        args.confirmation.drive(async || plan.step(trash).await).await?;
        print(&format!("Replaced the disk of {claim}. To undo: holdfast restore pv/{}", plan.volume));
    }
    Ok(())
}
