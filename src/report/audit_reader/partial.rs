//! The pieces into which a container runtime cuts a long line of standard output.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;

pub struct Piece<'a> {
    pub text: Cow<'a, str>,
    /// None where the log does not say.
    is_last: Option<bool>,
}

#[derive(Deserialize)]
struct DockerLine {
    log: String,
    stream: String,
}

fn is_json(text: &str) -> bool {
    text.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

impl<'a> Piece<'a> {
    /// The piece that a line holds, if it begins a line that was cut or, with `is_under_way`, goes on with one.
    pub fn of(line: &'a str, is_under_way: bool) -> Option<Self> {
        // CRI: `2026-01-01T10:00:00Z stdout P text`, and `F` for the last piece.
        if let [_, "stdout", tag @ ("P" | "F"), ref text @ ..] = line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            let text = text.first().copied().unwrap_or_default().into();
            return Some(Self { text, is_last: Some(tag == "F") });
        }
        if !line.contains(r#""log""#) {
            return None;
        }
        // Docker ends only the last piece with a newline, which some shippers take off.
        let DockerLine { log, stream } = serde_json::from_str(line).ok()?;
        let is_cut = log.starts_with('{') && !log.ends_with('\n');
        let is_piece = stream == "stdout" && (is_under_way || is_cut) && !is_json(&log);
        is_piece.then(|| Self { is_last: log.ends_with('\n').then_some(true), text: log.into() })
    }

    /// Whether the line is whole, now that this piece has been added to it.
    pub fn completes(&self, line: &str) -> bool {
        self.is_last.unwrap_or_else(|| is_json(line))
    }
}
