//! `holdfast restore`.

mod search;

use std::collections::BTreeSet;
use std::process::ExitCode;

use self::search::Search;
use super::confirmation::{Confirmation, show_plan};
use super::installation::Installation;
use super::output::{note, print};
use super::target::Targets;
use super::{Globals, Result};
use crate::model::text::shell;
use crate::model::{Kind, Ref};
use crate::trash::KeepOptions;
use crate::trash::restore::{self, Plan, Stage};

/// Bring a deleted or terminating claim back, with its data
#[derive(clap::Args)]
#[command(after_help = "\
Pods that use the claim are evicted, and a disk that it was given since goes into the trash.
Restore a pod's claims together, so that it never starts on a mix of old and new disks.
If it is interrupted, run it again.

Examples:
  holdfast restore pvc/data-db-0 -n shop
  holdfast restore pvc/data-db-0 pvc/wal-db-0 -n shop
  holdfast restore pv/pvc-5f1c --as data-db-0-old
  holdfast restore --all -n shop --dry-run")]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Every deleted or terminating claim of the namespace, but no disk that was given up by replace
    #[arg(long, conflicts_with_all = ["words", "new_name"])]
    all: bool,
    /// Restore it under another name
    #[arg(long = "as", value_name = "NAME", value_parser = claim_name)]
    new_name: Option<String>,
    #[command(flatten)]
    confirmation: Confirmation,
}

/// Checked here because the volume is reserved under this name before the API server ever sees it.
fn claim_name(name: &str) -> Result<String, String> {
    let is_label = |label: &str| {
        !label.is_empty()
            && label == label.trim_matches('-')
            && label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
    };
    let is_valid = name.len() <= 253 && name.split('.').all(is_label);
    is_valid
        .then(|| name.to_owned())
        .ok_or_else(|| "a claim's name is lower-case letters, digits, dashes and dots".into())
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let named = if args.all { Vec::new() } else { args.targets.parse(&[Kind::Claim, Kind::Volume])? };
    if args.new_name.is_some() && named.len() > 1 {
        return Err("--as takes one claim or volume".into());
    }
    let session = globals.connect().await?;
    let reader = &session.reader;
    let named: Vec<Ref> = named.into_iter().map(|target| target.within(&session.namespace)).collect();
    let Installation { config, source: installed, .. } = Installation::find(&reader.cluster, globals).await?;
    // The cap is for deletions; a restore must always be able to keep what it displaces.
    let options = KeepOptions {
        max_per_namespace: None,
        ..KeepOptions::configured(&config, &session.user.name, "rescued by restore")
    };

    let search = Search { reader, options: &options, new_name: args.new_name.as_deref() };
    let sources = match args.all {
        true => search.all(&session.namespace, &args.confirmation).await?,
        false => search.named(&named, &args.confirmation).await?,
    };
    let together: Vec<Ref> = sources.keys().cloned().collect();
    let mut plans = Vec::new();
    for (target, source) in &sources {
        plans.push(restore::plan(reader, source, target.clone(), &together, &options).await?);
    }
    if plans.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    for Plan { target, volume, steps, .. } in &plans {
        show_plan(&format!("Restore {target} in {} from volume {volume}:", target.namespace), steps);
    }
    if plans.iter().any(|plan| plan.displaces) {
        installed.note_if_nothing_expires();
    }
    note_neighbours(&search, &plans).await?;

    if args.confirmation.confirm()? {
        for goal in [Stage::Ready, Stage::Restored] {
            for plan in &mut plans {
                args.confirmation.drive(async || plan.step(reader, &options, goal).await).await?;
                if goal == Stage::Restored {
                    print(&format!("Restored {} on volume {}.", plan.target, plan.volume));
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A database that starts on its old data and an empty log, or the reverse, can do itself harm.
async fn note_neighbours(search: &Search<'_>, plans: &[Plan]) -> Result<()> {
    for claim in plans.iter().flat_map(|plan| &plan.neighbours).collect::<BTreeSet<_>>() {
        if search.has_volume_for(claim).await? {
            note(&format!(
                "note: a pod that this evicts also uses {claim}, which has a volume to restore as well; \
                 to bring them back together, add {}",
                shell(&claim.short())
            ));
        }
    }
    Ok(())
}
