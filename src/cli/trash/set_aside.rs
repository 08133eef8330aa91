//! `holdfast trash set-aside`.

use std::collections::HashSet;

use anyhow::{bail, ensure};

use super::row::Row;
use crate::cli::Result;
use crate::cli::confirmation::{Confirmation, show_plan};
use crate::cli::output::print;
use crate::model::text::counted;
use crate::model::{Entry, Kind};
use crate::policy::trash::lifecycle::{Event, Next, Refusal};
use crate::trash::Trash;
use crate::trash::permissions::{self, may};

/// Sets the entries aside. One that cannot be is an error: at once if the user named it, and otherwise after the rest.
pub async fn run(trash: Trash<'_>, rows: &[Row], is_named: bool, confirmation: &Confirmation) -> Result {
    ensure!(!trash.is_team(), "setting a disk aside takes a cluster's administrator");
    let needed = ["create", "delete"].map(|verb| may(verb, Kind::Volume, ""));
    permissions::check(&trash.reader.cluster, "", &needed, "each disk gets a new volume").await?;
    let (mut steps, mut movable, mut left) = (Vec::new(), Vec::new(), Vec::new());
    // A run that was killed can leave a disk with a record on both volumes. The new one's step then does the rest.
    let names: HashSet<&String> = rows.iter().map(|row| &row.volume).collect();
    for row in rows.iter().filter(|row| !names.contains(&row.listed.aside().name)) {
        let what = row.describe();
        steps.push(match (trash.decide(&row.listed, Event::SetAside).await?, Entry::of(&row.listed)) {
            (Next::Write(..), Some(entry)) => {
                movable.push(row);
                match entry.set_aside_from() {
                    Some(old) => format!("make sure that {what} has taken the place of volume {old}"),
                    None => format!("move the disk of {what} to a new {}", row.listed.aside()),
                }
            }
            (Next::Refuse(why), _) if is_named => bail!("volume {} {why}; it is left alone", row.volume),
            (next, _) => {
                let why = next.refusal().cloned().unwrap_or(Refusal::InPhase(row.state));
                left.push((row, why.clone()));
                format!("leave alone {what}, which {why}")
            }
        });
    }
    if steps.is_empty() {
        print("There is nothing to set aside.");
        return Ok(());
    }
    show_plan("Set disks aside. Each keeps its record and its deadline:", steps);
    if confirmation.confirm()? {
        for row in &movable {
            let step = async || {
                let entry = Entry::of(&row.read_again(trash.reader).await?).filter(|entry| !entry.is_restoring());
                trash.set_aside(&entry.ok_or_else(|| row.has_changed())?).await
            };
            confirmation.drive(step).await?;
        }
        print(&format!(
            "Set {} aside. `holdfast restore` finds each by its claim's name.",
            counted(movable.len(), "disk")
        ));
        super::fail_if_any_left(left)?;
    }
    Ok(())
}
