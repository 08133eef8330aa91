//! `holdfast resize`.

use super::confirmation::{Confirmation, show_plan};
use super::output::print;
use super::target::Target;
use super::{Globals, Result};
use crate::model::text::printable;
use crate::model::{Kind, Ref, units};
use crate::policy::resize::Growth;
use crate::resize::{self, Growing, Plan, Remake};

/// Grow the disks of a StatefulSet, and change its claim template, without restarting a pod
#[derive(clap::Args)]
#[command(after_help = "\
It grows every claim of the template, and then makes the StatefulSet again around its running pods.
It needs only the role edit, and no installed Holdfast. If it is interrupted, run it again.

Examples:
  holdfast resize sts/db -n shop --to 50Gi
  holdfast resize sts/db -n shop --template wal --to 10Gi --dry-run")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The new size, such as 50Gi
    #[arg(long, value_name = "SIZE", value_parser = size)]
    to: String,
    /// The claim template, if the set has several
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    #[command(flatten)]
    confirmation: Confirmation,
}

/// A bare number or `m` would be bytes, or thousandths of one, which nobody means.
fn size(text: &str) -> Result<String, String> {
    let is_size = units::quantity(text).is_some_and(|bytes| bytes >= 1 << 20);
    is_size.then(|| text.into()).ok_or_else(|| format!("{text:?} is not a size such as 500Mi, 50Gi or 2Ti"))
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let target = args.target.parse(&[Kind::StatefulSet])?;
    let session = globals.connect().await?;
    let (cluster, object) = (&session.reader.cluster, target.within(&session.namespace));
    let plan = resize::plan(cluster, &object, args.template.as_deref(), &args.to).await?;
    let (Plan { resize, set, remake, .. }, steps) = (&plan, steps(&plan));
    if steps.is_empty() {
        print(&format!("Template {} of {object} and its claims have {} already.", resize.template, resize.size));
        return Ok(());
    }
    show_plan(&format!("Resize {object} in {}:", object.namespace), steps);
    let advice = if remake.is_some() { resize.advice(set) } else { Vec::new() };
    advice.iter().for_each(|line| _ = print(&printable(line)));
    if !args.confirmation.confirm()? {
        return Ok(());
    }

    // A kubelet looks at a pod's volumes about once a minute.
    let mut growing = Growing::new(&plan, args.confirmation.patience() * 3 / 2);
    let remake_set = async || match remake {
        Some(remake) => args.confirmation.drive(async || remake.step(cluster, resize).await).await,
        None => Ok(()),
    };
    if plan.is_resumed {
        remake_set().await?;
    }
    args.confirmation.drive(async || growing.step(cluster, report).await).await?;
    remake_set().await?;
    print(&format!("Resized {object}: template {} and its claims have {}.", resize.template, resize.size));
    resize.restart_advice(set, &growing.awaiting_node()).iter().for_each(|line| _ = print(line));
    Ok(())
}

fn steps(Plan { resize, claims, remake, .. }: &Plan) -> Vec<String> {
    let small = claims.iter().filter(|claim| resize.growth_of(claim) != Growth::Grown);
    let grow =
        small.map(|claim| format!("grow {} from {} to {}", claim.to_ref(), claim.status.capacity.storage, resize.size));
    let template = format!("{} in template {}", resize.size, resize.template);
    let change = remake.map(|remake| match remake {
        Remake::ByUpdate => format!("update {} to {template}", resize.set),
        Remake::AroundItsPods => format!("make {} again around its running pods, with {template}", resize.set),
    });
    grow.chain(change).collect()
}

fn report(claim: &Ref, growth: &Growth) {
    let state = match growth {
        Growth::Growing(said) if !said.is_empty() => format!("is growing: {:?}", printable(said)),
        Growth::NotAsked | Growth::Growing(_) => return,
        Growth::AwaitsNode => "has a larger disk, and waits for its file system to grow".into(),
        Growth::Grown => "has grown".into(),
    };
    print(&format!("  {claim} {state}"));
}
