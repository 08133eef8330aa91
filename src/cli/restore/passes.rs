//! Carries out a restore's plan, pass by pass.

use futures::{StreamExt, TryStreamExt, stream};

use crate::cli::Result;
use crate::cli::confirmation::Confirmation;
use crate::cli::output::{note, print};
use crate::model::units::after;
use crate::policy::restore::{Goal, Pass, Plan, Stage};
use crate::trash::restore::{AT_ONCE, Restore, namespace};
use crate::trash::{Progress, Trash};

pub async fn carry_out(trash: Trash<'_>, plan: &Plan, confirmation: &Confirmation) -> Result {
    let result = take_passes(trash, plan, confirmation).await;
    for Goal { target, pinned_pod, .. } in plan.disks.iter().map(|disk| &disk.goal).filter(|_| result.is_err()) {
        for object in [target].into_iter().chain(pinned_pod) {
            // The user is told why the restore stopped, and the next run or the server sees to the rest.
            trash.release_if_live(object).await.ok();
        }
    }
    result
}

async fn take_passes(trash: Trash<'_>, plan: &Plan, confirmation: &Confirmation) -> Result {
    let (mut restores, patience) = (Vec::from_iter(plan.disks.iter().map(Restore::new)), confirmation.patience());
    let advance = async |restore: &mut Restore, stage: Stage| {
        confirmation.drive(async || restore.step(trash, stage, patience).await).await?;
        if stage == Stage::Restored {
            print(&format!("Restored {} on volume {}.", restore.goal.target, restore.volume));
            restore.orphan_note.iter().for_each(|text| note(&format!("note: {text}")));
        }
        Result::<()>::Ok(())
    };
    for pass in plan.passes(trash.authority(), after(trash.reader.cluster.now(), patience * 10)) {
        match pass {
            Pass::Namespaces => {
                for namespace in &plan.namespaces {
                    confirmation.drive(async || namespace::step(trash, namespace).await).await?;
                }
            }
            Pass::Secrets => {
                for step in plan.secrets.iter().filter(|step| step.writes()) {
                    confirmation.drive(async || trash.put_secret_back(step).await.map(|_| Progress::Finished)).await?;
                }
            }
            Pass::Disks(stage, disks) => {
                let picked = restores.iter_mut().enumerate().filter(|(index, _)| disks.binary_search(index).is_ok());
                let picked = stream::iter(picked).map(Ok);
                picked.try_for_each_concurrent(AT_ONCE, |(_, restore)| advance(restore, stage)).await?;
            }
        }
    }
    Ok(())
}
