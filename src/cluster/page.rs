//! Decodes a page of a list as it arrives, so that memory holds one item rather than five hundred.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Problem;

const ITEMS: &[u8] = br#""items":["#;
/// How much to buffer before decoding. An item that is cut by the end of the buffer has to be decoded again, so this is
/// a good deal more than one item.
const BATCH: usize = 64 * 1024;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: String,
    pub r#continue: String,
    pub remaining_item_count: Option<u64>,
    pub name: String,
    pub namespace: String,
}

/// What can be read of any object, and of a watch's bookmark or error.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub metadata: ListMeta,
    pub code: u16,
}

#[derive(Default)]
pub struct Page {
    /// Everything up to the first item, once that has arrived.
    head: Option<Vec<u8>>,
    buffer: Vec<u8>,
    left_over: usize,
    /// The items that could not be decoded.
    pub skipped: Vec<ListMeta>,
}

impl Page {
    /// Returns whether it did any work.
    pub fn feed<T: DeserializeOwned>(&mut self, chunk: &[u8], sink: &mut impl FnMut(T)) -> bool {
        self.buffer.extend_from_slice(chunk);
        let is_due = self.buffer.len() >= BATCH.max(2 * self.left_over);
        if is_due {
            self.drain(sink);
        }
        is_due
    }

    /// Ends the page. What is left once the items are taken out must be a valid list, or else something was cut off.
    pub fn finish<T: DeserializeOwned>(&mut self, sink: &mut impl FnMut(T)) -> Result<ListMeta, Problem> {
        #[derive(Deserialize)]
        struct Rest<T> {
            metadata: ListMeta,
            #[serde(default = "Option::default")]
            items: Option<Vec<T>>,
        }
        self.drain(sink);
        let rest = [self.head.as_deref().unwrap_or_default(), &self.buffer].concat();
        let rest: Rest<T> = serde_json::from_slice(&rest).map_err(|_| Problem::Undecodable)?;
        rest.items.into_iter().flatten().for_each(sink);
        Ok(rest.metadata)
    }

    fn drain<T: DeserializeOwned>(&mut self, sink: &mut impl FnMut(T)) {
        if self.head.is_none() {
            let start = self.buffer.windows(ITEMS.len()).take(BATCH).position(|window| window == ITEMS);
            self.head = start.map(|start| self.buffer.drain(..start + ITEMS.len()).collect());
        }
        let mut done = 0;
        while self.head.is_some() {
            done += self.buffer[done..].iter().take_while(|byte| **byte == b',' || byte.is_ascii_whitespace()).count();
            done += match first(&self.buffer[done..]) {
                Ok((item, length)) => {
                    sink(item);
                    length
                }
                Err(is_cut_off)
                    if !is_cut_off && let Ok((Header { metadata, .. }, length)) = first(&self.buffer[done..]) =>
                {
                    self.skipped.push(metadata);
                    length
                }
                Err(_) => break,
            };
        }
        self.buffer.drain(..done);
        self.left_over = self.buffer.len();
    }
}

/// The value that the text begins with, and its length; or else whether more text could help.
fn first<T: DeserializeOwned>(text: &[u8]) -> Result<(T, usize), bool> {
    let mut items = serde_json::Deserializer::from_slice(text).into_iter();
    let item = items.next().ok_or(true)?.map_err(|error| error.is_eof())?;
    Ok((item, items.byte_offset()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::model::PartialObject;

    fn names(text: &[u8], chunk: usize) -> Result<(Vec<String>, String), Problem> {
        let (mut page, mut names) = (Page::default(), Vec::new());
        let mut sink = |item: PartialObject| names.push(item.metadata.name);
        for chunk in text.chunks(chunk) {
            page.feed(chunk, &mut sink);
        }
        let meta = page.finish(&mut sink)?;
        Ok((names, meta.r#continue))
    }

    #[test]
    fn a_cut_or_undecodable_page_is_an_error_not_a_shorter_list() {
        let text = br#"{"metadata":{},"items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}]}"#;
        assert_eq!(names(text, 7).unwrap().0, ["a", "b"]);
        for end in 0..text.len() {
            assert!(names(&text[..end], 7).is_err(), "{end}");
        }
        assert!(names(br#"{"metadata":{},"items":[{"metadata":{"name":7}},{}]}"#, 7).is_err());
        assert!(names(br#"{"metadata":{},"items":null}"#, 7).unwrap().0.is_empty());
    }

    #[test]
    fn an_item_that_cannot_be_decoded_is_named_and_the_rest_follow() {
        let text = br#"{"metadata":{},"items":[{"metadata":{"name":"odd","labels":7}},{"metadata":{"name":"b"}}]}"#;
        let (mut page, mut names) = (Page::default(), Vec::new());
        let mut sink = |item: PartialObject| names.push(item.metadata.name);
        page.feed(text, &mut sink);
        page.finish(&mut sink).unwrap();
        assert_eq!((names, page.skipped[0].name.as_str()), (vec!["b".to_owned()], "odd"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_chunking_gives_the_same_items(
            items in prop::collection::vec((r#"[a-zé"\\\]\[,}]{0,8}"#, 0..40_000usize), 0..12),
            chunk in 1..90_000usize,
            pretty: bool,
        ) {
            let objects: Vec<_> = items.iter().map(|(name, size)| json!({"metadata": {"name": name}, "items": ["x".repeat(*size), -1.5]})).collect();
            let list = json!({"items": objects, "metadata": {"continue": "next"}});
            let text = if pretty { format!("{list:#}") } else { list.to_string() };
            let expected: Vec<String> = items.into_iter().map(|(name, _)| name).collect();
            prop_assert_eq!(names(text.as_bytes(), chunk).unwrap(), (expected, "next".to_owned()));
        }
    }
}
