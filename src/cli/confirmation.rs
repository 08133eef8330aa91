//! What every command that changes things does: show the plan, ask, and report each step.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{bail, ensure};
use indicatif::MultiProgress;
use tokio::time::Instant;

use super::Result;
use super::output::{note, print, spinner};
use crate::cluster::Problem;
use crate::model::text::printable;
use crate::model::units::{self, show_duration};
use crate::trash::{Error, Progress};

/// The pause between two looks at something that is awaited. It grows as the wait goes on.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Confirmation {
    /// Go ahead without asking
    #[arg(short, long)]
    yes: bool,
    /// Check and print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the steps; running the command again resumes them
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = units::duration)]
    timeout: Duration,
}

pub fn show_plan(title: &str, steps: impl IntoIterator<Item = impl AsRef<str>>) {
    print(&console::style(printable(title)).bold().to_string());
    for (index, step) in steps.into_iter().enumerate() {
        print(&format!("  {}. {}", index + 1, printable(step.as_ref())));
    }
}

/// Asks a question on the terminal. None at the end of the input.
fn ask(question: &str) -> Result<Option<String>> {
    write!(std::io::stderr(), "{question} ")?;
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer)? == 0 {
        note("");
        return Ok(None);
    }
    Ok(Some(answer.trim().to_lowercase()))
}

impl Confirmation {
    /// How long a step may wait for something optional, such as a provisioner that is still making a disk.
    pub fn patience(&self) -> Duration {
        (self.timeout / 2).min(Duration::from_secs(60))
    }

    /// Whether [`Self::confirm`] waits for a person.
    pub fn has_asked(&self) -> bool {
        !self.yes
    }

    /// Asks whether to go ahead. False for a dry run; an error for a no.
    pub fn confirm(&self) -> Result<bool> {
        if self.dry_run {
            print("Dry run: nothing was changed.");
            return Ok(false);
        }
        let is_agreed = self.yes || matches!(ask("Go ahead? [y/N]")?.as_deref(), Some("y" | "yes"));
        ensure!(is_agreed, "not confirmed, so nothing was changed; --yes skips the question");
        Ok(true)
    }

    /// Asks which of several options is meant. `--yes` agrees to a plan; it never picks one of several disks.
    pub fn choose<T>(&self, what: &str, mut options: Vec<T>, describe: impl Fn(&T) -> String) -> Result<T> {
        if options.len() == 1 {
            return Ok(options.remove(0));
        }
        show_plan(&format!("There are {} to choose from for {what}:", options.len()), options.iter().map(describe));
        let answer = if self.yes { None } else { ask(&format!("Which one? [1-{}]", options.len()))? };
        match answer.and_then(|answer| answer.parse::<usize>().ok()) {
            Some(number) if (1..=options.len()).contains(&number) => Ok(options.swap_remove(number - 1)),
            _ => bail!("none was chosen, so nothing was changed; name a volume as pv/NAME, or give --since"),
        }
    }

    /// Takes steps until one says that it is finished.
    pub async fn drive(&self, mut step: impl AsyncFnMut() -> Result<Progress, Error>) -> Result {
        static SPINNERS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
        let (started, spinner) = (Instant::now(), SPINNERS.add(spinner("  {spinner} waiting for {msg} ({elapsed})")));
        let (mut waiting_for, mut waiting_since) = (String::from("the next step"), started);
        while started.elapsed() < self.timeout {
            let awaited = match step().await {
                Ok(Progress::Finished) => return Ok(()),
                Ok(Progress::Did(what)) => {
                    spinner.suspend(|| print(&format!("  {}", printable(&what))));
                    continue;
                }
                Ok(Progress::Waiting(what)) => what,
                Err(Error::Cluster(error)) if error.is_stale() => waiting_for.clone(),
                Err(Error::Cluster(error))
                    if error.problem.is_transient() || matches!(error.problem, Problem::Timeout) =>
                {
                    format!("the API server ({error})")
                }
                Err(Error::Refused(why)) => bail!(why),
                Err(error) => bail!("{error}; run the command again to resume"),
            };
            if awaited != waiting_for {
                waiting_since = Instant::now();
                if spinner.is_hidden() {
                    note(&format!("  waiting for {awaited}"));
                }
            }
            spinner.set_message(printable(&awaited).into_owned());
            waiting_for = awaited;
            tokio::time::sleep((waiting_since.elapsed() / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
        bail!("still waiting for {waiting_for} after {}; run the command again to resume", show_duration(self.timeout))
    }
}
