//! Reads audit records back from what `kubectl logs`, container runtimes and log shippers make of them.
//!
//! This file cuts the input into entries: a line, a runtime's partial lines joined, or a JSON document that is printed
//! over many lines. `search` finds the records in one entry.

mod partial;
mod search;

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use itertools::Itertools;

use self::partial::Piece;
use self::search::Search;
use super::audit::AuditRecord;

/// No record is this long. A longer line that is not JSON is skipped without being held.
const LONGEST_LINE: usize = 1 << 20;
const LARGEST_DOCUMENT: usize = 64 << 20;
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// Takes a log in pieces of any size, and holds one entry at a time.
#[derive(Default)]
pub struct AuditReader {
    line: Vec<u8>,
    is_overlong: bool,
    partial: Lines,
    document: Lines,
    /// How the document's last line begins: its first line's indentation, and the bracket that closes that line's.
    closing: String,
    pub records: u64,
    /// Lines that held no record or a cut one, other than blank ones and the server's diagnostics.
    pub skipped: u64,
}

/// The lines of an entry that is not complete yet.
#[derive(Default)]
struct Lines {
    text: String,
    count: u64,
}

/// Returns false to stop the reading.
pub trait Sink: FnMut(AuditRecord<'static>) -> bool {}
impl<F: FnMut(AuditRecord<'static>) -> bool> Sink for F {}

fn too_large() -> io::Error {
    io::Error::other("a JSON document is larger than 64 MiB; export one entry a line, or less at a time")
}

/// Whether it is a line of the server's diagnostic log, as text or as JSON, however that was wrapped.
fn is_diagnostic(entry: &str) -> bool {
    let is_level = |word: &&str| ["ERROR", "WARN", "INFO", "DEBUG"].contains(word);
    let is_time = |word: &str| word.ends_with('Z') && word.parse::<jiff::Timestamp>().is_ok();
    let words = entry.split([' ', '"', '\\', ',']).filter(|word| !["", ":", "level"].contains(word));
    words.tuple_windows().any(|(time, level)| is_level(&level) && is_time(time))
}

impl AuditReader {
    /// Reads a whole source, which may be gzipped. A byte order mark decides the encoding: PowerShell writes UTF-16.
    pub fn read(&mut self, source: impl Read, sink: &mut impl Sink) -> io::Result<()> {
        let mut source = BufReader::new(source);
        let source: Box<dyn Read> = if source.fill_buf()?.starts_with(&GZIP) {
            Box::new(MultiGzDecoder::new(source))
        } else {
            Box::new(source)
        };
        let mut source = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let mut chunk = vec![0; 64 * 1024];
        loop {
            match source.read(&mut chunk)? {
                0 => return self.finish(sink),
                length if !self.feed(&chunk[..length], sink)? => return Ok(()),
                _ => {}
            }
        }
    }

    /// Reads one piece of a source. Returns false once the sink has.
    pub fn feed(&mut self, chunk: &[u8], sink: &mut impl Sink) -> io::Result<bool> {
        let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in chunk.split_inclusive(is_break) {
            let length = self.line.len() + piece.len();
            let is_json = || matches!(self.line.trim_ascii_start(), [b'{' | b'[', b'"' | b'{' | b'[' | b' ', ..]);
            self.is_overlong |= length > LONGEST_LINE && self.document.count == 0 && !is_json();
            if !self.is_overlong {
                if length + self.document.text.len() > LARGEST_DOCUMENT {
                    return Err(too_large());
                }
                self.line.extend_from_slice(piece);
            }
            if piece.last().is_some_and(is_break) && !self.end_line(sink) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Ends a source, whose last line may lack its newline and whose last entry may be cut.
    pub fn finish(&mut self, sink: &mut impl Sink) -> io::Result<()> {
        if self.end_line(sink) {
            for Lines { text, count } in [std::mem::take(&mut self.partial), std::mem::take(&mut self.document)] {
                self.search(&text, count, sink);
            }
        }
        Ok(())
    }

    fn end_line(&mut self, sink: &mut impl Sink) -> bool {
        let bytes = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&bytes);
        if std::mem::take(&mut self.is_overlong) {
            self.skipped += 1;
            return true;
        }
        let (line, content) = (line.trim_end_matches(['\n', '\r']), line.trim());
        // An object goes on with a key, so a brace before anything else opened no document.
        if self.document.text == "{" && !content.is_empty() && !content.starts_with(['"', '}']) {
            self.skipped += std::mem::take(&mut self.document).count;
        }
        if content.is_empty() {
            true
        } else if self.document.count > 0 || content.chars().all(|c| "{[ ".contains(c)) {
            self.add_to_document(line, sink)
        } else if let Some(piece) = Piece::of(line, self.partial.count > 0) {
            self.add_piece(&piece, sink)
        } else {
            self.search(content, 1, sink)
        }
    }

    /// A document that is not indented ends only with its source, or at the size limit.
    fn add_to_document(&mut self, line: &str, sink: &mut impl Sink) -> bool {
        let content = line.trim();
        if self.document.count == 0 {
            let indentation = &line[..line.len() - line.trim_start().len()];
            self.closing = format!("{indentation}{}", if content.starts_with('{') { '}' } else { ']' });
        }
        self.document.text += content;
        self.document.count += 1;
        if line.trim_end() != self.closing {
            return true;
        }
        let Lines { text, count } = std::mem::take(&mut self.document);
        self.search(&text, count, sink)
    }

    fn add_piece(&mut self, piece: &Piece, sink: &mut impl Sink) -> bool {
        self.partial.text += &piece.text;
        self.partial.count += 1;
        if !piece.completes(&self.partial.text) && self.partial.text.len() < LONGEST_LINE {
            return true;
        }
        let Lines { text, count } = std::mem::take(&mut self.partial);
        self.search(&text, count, sink)
    }

    /// Hands the records of an entry of so many lines to the sink.
    fn search(&mut self, entry: &str, lines: u64, sink: &mut impl Sink) -> bool {
        let search = Search::through(entry, sink);
        self.records += search.found();
        let is_foreign = search.found() == 0 && !is_diagnostic(entry);
        self.skipped += if is_foreign { lines } else { search.lost.min(lines) };
        !search.is_stopped
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const V1: &str = include_str!("../../../tests/formats/audit-v1.jsonl");

    fn read(bytes: &[u8]) -> (String, u64) {
        let (mut reader, mut text) = (AuditReader::default(), String::new());
        let mut sink = |record: AuditRecord| {
            text += &(serde_json::to_string(&record).unwrap() + "\n");
            true
        };
        reader.read(bytes, &mut sink).unwrap();
        (text, reader.skipped)
    }

    #[test]
    fn a_version_1_log_opens_whole() {
        assert_eq!(read(V1.as_bytes()), (V1.to_owned(), 0));
    }

    #[test]
    fn reads_what_kubectl_and_windows_make_of_it() {
        let prefixed: String = V1.lines().map(|l| format!("[pod/h-1/holdfast] 2026-01-01T00:00:00.1Z {l}\n")).collect();
        let windows = format!("\u{feff}{}", V1.replace('\n', "\r\n\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [prefixed.as_bytes(), windows.as_bytes(), &utf16, V1.trim_end().as_bytes()] {
            assert_eq!(read(bytes), (V1.to_owned(), 0));
        }
    }

    /// The log, with each record wrapped as a shipper would.
    fn shipped(wrap: impl Fn(&str, Value) -> Value) -> Vec<Value> {
        V1.lines().map(|line| wrap(line, serde_json::from_str(line).unwrap())).collect()
    }

    #[test]
    fn finds_records_however_they_were_shipped() {
        let lines = |entries: Vec<Value>| entries.iter().map(|entry| format!("{entry}\n")).collect::<String>();
        let in_pieces = |wrap: &dyn Fn(&str, bool) -> String| {
            V1.lines()
                .map(|line| wrap(&line[..70], false) + &wrap(&line[70..99], false) + &wrap(&line[99..], true))
                .collect()
        };
        let docker = |end: &'static str| {
            move |piece: &str, is_last: bool| {
                format!("{}\n", json!({"log": piece.to_owned() + if is_last { end } else { "" }, "stream": "stdout"}))
            }
        };
        let events = || shipped(|line, _| json!({"timestamp": 1, "message": line}));
        let forms: [(&str, String); 14] = [
            ("as strings", lines(events())),
            ("as objects", lines(shipped(|_, record| json!({"_index": "logs", "_source": record})))),
            ("twice in an entry", lines(shipped(|line, record| json!({"log": line, "parsed": record})))),
            ("in a string in a string", lines(shipped(|line, _| json!({"line": json!({"log": line}).to_string()})))),
            ("after labels", V1.lines().map(|line| format!("10:00 {{pod=\"h\"}} {line}\n")).collect()),
            ("an array", json!(shipped(|_, record| record)).to_string()),
            ("a query's answer", json!({"result": [{"values": shipped(|line, _| json!(["1", line]))}]}).to_string()),
            ("a pretty document", format!("{:#}", json!({"events": events()})).replace('\n', "\r\n")),
            ("pretty records", shipped(|_, record| record).iter().map(|record| format!("{record:#}\n")).collect()),
            ("escaped slashes", V1.replace('/', "\\/")),
            ("rewritten numbers", V1.replace(":2100", ":2100.0").replace(":4200", ":\"4200\"")),
            ("CRI", in_pieces(&|piece, is_last| format!("10:00 stdout {} {piece}\n", if is_last { 'F' } else { 'P' }))),
            ("Docker", in_pieces(&docker("\n"))),
            ("Docker, with no newlines", in_pieces(&docker(""))),
        ];
        for (form, log) in forms {
            assert_eq!(read(log.as_bytes()), (V1.to_owned(), 0), "{form}");
            let mut gzipped = Vec::new();
            flate2::read::GzEncoder::new(log.as_bytes(), Default::default()).read_to_end(&mut gzipped).unwrap();
            assert_eq!(read(&gzipped), (V1.to_owned(), 0), "{form}, gzipped");
        }
    }

    #[test]
    fn saves_what_it_can_of_a_cut_document_and_refuses_an_endless_one() {
        let document = format!("{:#}", json!(shipped(|_, record| record)));
        let (records, skipped) = read(&document.as_bytes()[..document.len() - 40]);
        assert_eq!((records.lines().count(), skipped), (3, 1));
        assert_eq!(read(format!("{{\n{V1}").as_bytes()), (V1.to_owned(), 1));
        assert_eq!(read("[".repeat(500_000).as_bytes()), (String::new(), 1));
        let endless = b"[{\"a\":\"".chain(io::repeat(b'a'));
        assert!(AuditReader::default().read(endless, &mut |_| true).unwrap_err().to_string().contains("64 MiB"));
    }

    #[test]
    fn the_servers_own_diagnostics_are_not_counted_as_skipped() {
        let json = r#"{"timestamp":"2026-01-01T10:00:00.123456Z","level":"WARN","message":"a TLS handshake stalled"}"#;
        for line in ["2026-01-01T10:00:00.123456Z  INFO serving on 0.0.0.0:8443", json] {
            let docker = json!({"log": line, "stream": "stderr"});
            let log = format!("{line}\n[pod/h-1/holdfast] {line}\n10:00 stderr F {line}\n{docker}\n{V1}");
            assert_eq!(read(log.as_bytes()), (V1.to_owned(), 0));
        }
    }

    #[test]
    fn counts_each_line_that_it_skips() {
        let (cut, long) = (&V1[..60], "x".repeat(2 * LONGEST_LINE));
        let newer = V1.lines().next().unwrap().replace("audit/v1", "audit/v2");
        let mixed = format!("WARN holdfast: diagnostics {{\n{{\"other\":1}}\n{long}\n{newer}\n{cut}{V1}{cut}");
        assert_eq!(read(mixed.as_bytes()), (V1.to_owned(), 6));
    }
}
