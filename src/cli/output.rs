//! Tables, JSON, YAML and spinners. Results go to standard output, everything else to standard error.
//! `console` and `indicatif` use colour and motion only on a terminal.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tabwriter::TabWriter;

use super::Result;
use crate::facts::Reader;
use crate::model::text::{printable, printable_document};
use crate::policy::hazards::Hazard;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct Output {
    /// The output format
    #[arg(short = 'o', long = "output", value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
}

impl Output {
    pub fn show(&self, value: &impl Serialize, for_people: impl FnOnce() -> String) -> Result {
        match self.format {
            Format::Table => print(for_people().trim_end()),
            Format::Json => print_verbatim(&printable_document(serde_json::to_string_pretty(value)?)),
            Format::Yaml => print_verbatim(printable_document(serde_saphyr::to_string(value)?).trim_end()),
        };
        Ok(())
    }
}

/// Whether the program was run as `kubectl holdfast`. Krew installs it under that name alone.
pub static IS_PLUGIN: LazyLock<bool> = LazyLock::new(|| {
    std::env::args_os().next().is_some_and(|path| path.to_string_lossy().ends_with("kubectl-holdfast"))
});

/// Spells the commands that a text suggests as the user has to type them.
pub fn as_invoked(text: &str) -> Cow<'_, str> {
    if *IS_PLUGIN { as_plugin(text).into() } else { text.into() }
}

/// Text in double quotes is someone else's, and stays as it is.
fn as_plugin(text: &str) -> String {
    const COMMANDS: [&str; 11] =
        ["status", "scan", "explain", "approve", "replace", "resize", "trash", "restore", "audit", "check", "backstop"];
    let (mut respelled, mut is_quoted) = (String::with_capacity(text.len()), false);
    for (index, character) in text.char_indices() {
        let (before, rest) = text.split_at(index);
        is_quoted = character != '\n' && is_quoted != (character == '"' && !before.ends_with('\\'));
        let is_command =
            rest.strip_prefix("holdfast ").is_some_and(|rest| COMMANDS.iter().any(|name| rest.starts_with(name)));
        if is_command && !is_quoted && !before.ends_with("kubectl ") {
            respelled += "kubectl ";
        }
        respelled.push(character);
    }
    respelled
}

/// The same for the commands of hazards, which JSON and YAML would otherwise show as they are.
pub fn respell(hazards: &mut [Hazard]) {
    for Hazard { fix, call_off, give_up, set_aside, .. } in hazards {
        for command in [fix].into_iter().chain(call_off).chain(give_up).chain(set_aside) {
            *command = as_invoked(command).into_owned();
        }
    }
}

/// Prints Holdfast's own words. False once nobody is reading, as after `| head`; which is no error.
pub fn print(text: &str) -> bool {
    print_verbatim(&as_invoked(text))
}

/// The same for data, in which nothing may change.
pub fn print_verbatim(text: &str) -> bool {
    write_line(std::io::stdout(), text)
}

/// Writes one line, which may quote anyone's text.
pub fn note(text: &str) {
    write_line(std::io::stderr(), &as_invoked(&printable(text)));
}

tokio::task_local! {
    static CAPTURED: RefCell<String>;
}

fn write_line(mut stream: impl Write, line: &str) -> bool {
    CAPTURED.try_with(|text| text.borrow_mut().extend([line, "\n"])).is_ok() || writeln!(stream, "{line}").is_ok()
}

/// Also returns what `work` would have printed.
pub async fn captured<T>(work: impl Future<Output = T>) -> (T, String) {
    CAPTURED.scope(RefCell::default(), async { (work.await, CAPTURED.with(RefCell::take)) }).await
}

/// Aligned like kubectl's.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = TabWriter::new(Vec::new()).padding(3).minwidth(0);
    for row in [header.map(String::from)].into_iter().chain(rows) {
        // Writing to memory cannot fail.
        let _ = writeln!(table, "{}", row.map(|cell| printable(&cell).into_owned()).join("\t").trim_end());
    }
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).trim_end().into()
}

pub fn spinner(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let spinner = ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// A reader for a report, with a spinner that shows how far its lists have got.
pub fn with_progress(reader: &Reader) -> (Reader, ProgressBar) {
    let spinner = spinner("{spinner} reading {msg}, {pos} objects so far ({elapsed})");
    let shown = spinner.clone();
    let cluster = reader.cluster.lenient().reporting(move |kind| {
        shown.inc(1);
        shown.set_message(kind.api().plural);
    });
    (reader.with(cluster), spinner)
}

#[test]
fn the_plugin_respells_its_own_commands_once_and_nobody_elses_words() {
    let text =
        r#"said "try \"holdfast scan\" or holdfast scan"; fix: holdfast restore pvc/a -n holdfast && holdfast scan"#;
    let expected = text.replace(": holdfast", ": kubectl holdfast").replace("& holdfast", "& kubectl holdfast");
    assert_eq!([as_plugin(text), as_plugin(&expected)], [expected.clone(), expected]);
}
