//! `holdfast restore --cancel`.

use anyhow::ensure;

use crate::cli::Result;
use crate::cli::confirmation::{Confirmation, show_plan};
use crate::cli::output::print;
use crate::model::{Entry, Ref};
use crate::trash::restore::Cancellation;
use crate::trash::{Sources, Trash};

/// Calls off the restores of these claims and volumes, or with none named, of the namespace. Returns the volumes that
/// they had displaced, which are then to be restored.
pub async fn run(trash: Trash<'_>, namespace: &str, named: &[Ref], confirmation: &Confirmation) -> Result<Vec<Ref>> {
    let is_anywhere = named.iter().any(|object| object.namespace.is_empty()) && !trash.is_team();
    let sources = Sources::list(trash, &[if is_anywhere { "" } else { namespace }]).await?;
    let names = |Entry { volume, record, .. }: &Entry| [Some(volume.to_ref()), record.restore_target()];
    let is_meant = |entry: &Entry| named.is_empty() || names(entry).iter().flatten().any(|name| named.contains(name));
    let mut plans = Vec::new();
    for entry in sources.entries().filter(is_meant) {
        plans.extend(Cancellation::plan(trash, &entry, &sources).await?);
    }
    for object in named {
        ensure!(
            plans.iter().any(|plan| [&plan.volume, &plan.target].contains(&object)),
            "{object} is not being restored"
        );
    }
    if plans.is_empty() {
        print("No restore is under way.");
        return Ok(Vec::new());
    }
    let steps = plans.iter().flat_map(|Cancellation { volume, target, displaced, .. }| {
        let back = displaced.as_ref().map(|displaced| format!("give {target} the disk that it had, {displaced}"));
        [format!("put {volume} back in the trash")].into_iter().chain(back)
    });
    show_plan("Call the restore off:", steps);
    if !confirmation.confirm()? {
        return Ok(Vec::new());
    }
    for plan in &mut plans {
        confirmation.drive(async || plan.step(trash).await).await?;
        print(&format!("Called off the restore of {} as {}.", plan.volume, plan.target));
    }
    Ok(plans.into_iter().filter_map(|plan| plan.displaced).collect())
}
