//! Tables, JSON, YAML and spinners. Results go to standard output, everything else to standard error.
//! `console` and `indicatif` use colour and motion only on a terminal.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::Result;
use crate::model::Kind;
use crate::model::text::{printable, printable_document};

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
    pub fn show(&self, value: &impl Serialize, for_people: impl FnOnce() -> String) -> Result<()> {
        let text = match self.format {
            Format::Table => for_people(),
            Format::Json => printable_document(serde_json::to_string_pretty(value)?),
            Format::Yaml => printable_document(serde_saphyr::to_string(value)?),
        };
        print(text.trim_end());
        Ok(())
    }
}

/// False once nobody is reading, as after `| head`; which is no error.
pub fn print(text: &str) -> bool {
    writeln!(std::io::stdout(), "{text}").is_ok()
}

pub fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Aligned like kubectl's.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 3));
    });
    table.trim_fmt()
}

pub fn spinner(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let spinner = ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// Shows how far a command has got with its lists.
pub struct ListProgress(ProgressBar, AtomicU64);

impl ListProgress {
    pub fn start() -> Self {
        Self(spinner("{spinner} {msg} ({elapsed})"), AtomicU64::new(0))
    }

    pub fn count(&self, kind: Kind) {
        let count = self.1.fetch_add(1, Ordering::Relaxed);
        if count.is_multiple_of(100) {
            self.0.set_message(format!("reading {}, {count} objects so far", kind.api().plural));
        }
    }

    pub fn finish(&self) {
        self.0.finish_and_clear();
    }
}
