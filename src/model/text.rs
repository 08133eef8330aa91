//! Keeps other people's text as text: in a shell command, on a terminal, and within a length.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use itertools::Itertools;

use super::names::is_made_of;

/// One shell word.
pub fn shell(word: &str) -> String {
    if is_made_of(word, "-_./:=@,") { word.to_owned() } else { format!("'{}'", printable(word).replace('\'', r"'\''")) }
}

/// Escapes what would move a cursor, start a line or reorder one.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| c.is_control() || reorders(c);
    if !text.contains(is_active) {
        return text.into();
    }
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn reorders(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what JSON or YAML leaves as it is and a terminal obeys, in the way that both read back within double quotes.
pub fn printable_document(text: String) -> String {
    let is_active = |c: char| (c.is_control() && c != '\n') || reorders(c);
    if !text.contains(is_active) {
        return text;
    }
    text.chars().map(|c| if is_active(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}

/// At most `limit` bytes, ending in `...` if it was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))]).into()
}

/// Eight bytes that stand for a text, where thousands are remembered.
pub fn digest(text: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}

/// How many objects a sentence names before it counts the rest.
pub const FEW: usize = 3;

/// `a, b, c and 997 more`.
pub fn few<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let mut text = items.by_ref().take(FEW).join(", ");
    if let rest @ 1.. = items.count() {
        let _ = write!(text, " and {rest} more");
    }
    text
}

/// `pod a`, or `pods a, b`.
pub fn listed<T: Display>(noun: &str, items: &[T]) -> String {
    format!("{noun}{} {}", if items.len() == 1 { "" } else { "s" }, few(items))
}

/// `1 volume`, `2 volumes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_word_reaches_the_command_unchanged() {
        for word in ["data-db-0", "it's $(true); `x` \"y\" *", ""] {
            let script = format!("printf '[%s]' {}", shell(word));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("[{word}]"));
        }
    }

    #[test]
    fn control_characters_are_shown_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
    }

    #[test]
    fn a_document_has_no_active_character_and_reads_back_the_same() {
        let value = serde_json::json!({"text": "a\x1b[2J\n\t\x7f\u{9b}31m\u{85}\u{202e}é"});
        let json = printable_document(serde_json::to_string_pretty(&value).unwrap());
        let yaml = printable_document(serde_saphyr::to_string(&value).unwrap());
        for document in [json, yaml] {
            assert_eq!(document.lines().map(printable).join("\n"), document.trim_end());
            assert_eq!(serde_saphyr::from_str::<serde_json::Value>(&document).unwrap(), value);
        }
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(clip("ééééé", 8), "éé...");
        assert_eq!(few(1..=1000), "1, 2, 3 and 997 more");
    }
}
