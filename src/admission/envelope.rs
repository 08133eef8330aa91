//! Reads an AdmissionReview off the wire.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::reviewed::Bounded;
use crate::model::kind::DISK_KINDS;
use crate::model::text::{clip, printable};
use crate::model::{Kind, User};

pub const API_VERSION: &str = "admission.k8s.io/v1";
const DEEPEST: usize = 256;
const LONGEST_NAME: usize = 1024;
const REVIEWED: [Kind; 8] = [
    Kind::Pod,
    Kind::Claim,
    Kind::Volume,
    Kind::StatefulSet,
    Kind::Namespace,
    Kind::Deployment,
    Kind::CronJob,
    Kind::Definition,
];

/// Why a body is not a review. Only its sender may see this, since it can quote the body.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    pub(super) fn new(what: &str, why: impl ToString) -> Self {
        Self(format!("{what}: {}", clip(&printable(&why.to_string()), 200)))
    }

    pub(super) fn missing(field: &str) -> Self {
        Self(format!("{field} is missing"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "T: Default + Deserialize<'de>")]
struct Outer<'a, T> {
    api_version: String,
    kind: String,
    #[serde(borrow)]
    request: Option<Envelope<'a, T>>,
}

/// An AdmissionReview's request. `T` is how much of each object to read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "T: Default + Deserialize<'de>")]
pub(super) struct Envelope<'a, T> {
    pub uid: String,
    resource: Type,
    kind: Type,
    pub sub_resource: String,
    pub namespace: String,
    pub operation: String,
    pub user_info: UserInfo,
    pub dry_run: Option<bool>,
    pub object: Option<T>,
    pub old_object: Option<T>,
    #[serde(borrow)]
    pub options: Option<&'a RawValue>,
}

/// A group's kind, or its resource.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Type {
    group: String,
    #[serde(rename = "kind", alias = "resource")]
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct UserInfo {
    pub username: String,
    groups: Bounded<String>,
    uid: Option<IgnoredAny>,
    extra: Option<IgnoredAny>,
}

impl From<UserInfo> for User {
    fn from(UserInfo { username, groups, uid, extra }: UserInfo) -> Self {
        Self { name: username, groups: groups.0, has_credentials: uid.or(extra).is_some() }
    }
}

impl<'a, T> Envelope<'a, T> {
    /// Parses the body, and checks what every review must have.
    pub fn open(body: &'a [u8]) -> Result<Self, Malformed>
    where
        T: Default + Deserialize<'a>,
    {
        let outer: Outer<T> =
            serde_json::from_str(text_of(body)?).map_err(|e| Malformed::new("not a JSON AdmissionReview", e))?;
        if (outer.api_version.as_str(), outer.kind.as_str()) != (API_VERSION, "AdmissionReview") {
            let found = format_args!("got {:?} of {:?}", outer.kind, outer.api_version);
            return Err(Malformed::new("expected an AdmissionReview of admission.k8s.io/v1", found));
        }
        let envelope = outer.request.ok_or_else(|| Malformed::missing("request"))?;
        if envelope.uid.is_empty() {
            return Err(Malformed::missing("request.uid"));
        }
        check_names([&envelope.uid, &envelope.namespace, &envelope.user_info.username])?;
        Ok(envelope)
    }

    /// The kind under review, if it is one of these.
    pub fn kind_among<'k>(&self, kinds: impl IntoIterator<Item = &'k Kind>) -> Option<Kind> {
        kinds.into_iter().copied().find(|kind| kind.api().group == self.kind.group && kind.api().kind == self.kind.name)
    }

    /// The kind under review; None if no rule is about it.
    pub fn kind(&self, known: &[Kind]) -> Option<Kind> {
        let Type { group, name: resource } = &self.resource;
        let built_in = REVIEWED.into_iter().find(|kind| kind.api().plural == resource && kind.api().group == group);
        let kind = built_in.or_else(|| self.kind_among(known.iter().chain(&*DISK_KINDS)));
        kind.filter(|_| matches!(self.sub_resource.as_str(), "" | "status" | "scale"))
    }
}

/// The body as text, if it is fit to be parsed.
fn text_of(body: &[u8]) -> Result<&str, Malformed> {
    let text = std::str::from_utf8(body).map_err(|error| Malformed::new("the body is not UTF-8", error))?;
    if is_too_deep(body) { Err(Malformed(format!("the body is nested more than {DEEPEST} deep"))) } else { Ok(text) }
}

/// Refuses names that are too long to go into a log.
pub(super) fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<(), Malformed> {
    match names.into_iter().all(|name| name.len() <= LONGEST_NAME) {
        true => Ok(()),
        false => Err(Malformed(format!("a name or UID is longer than {LONGEST_NAME} bytes"))),
    }
}

/// Whether the JSON is nested too deeply. The parser sets no limit on the fields that it skips.
fn is_too_deep(json: &[u8]) -> bool {
    // Counting brackets is far quicker than following them, and nearly always settles it.
    let opened = |chunk: &[u8]| chunk.iter().fold(0u8, |count, byte| count + u8::from(byte | 0x20 == b'{'));
    if json.chunks(128).map(|chunk| usize::from(opened(chunk))).sum::<usize>() <= DEEPEST {
        return false;
    }
    let (mut depth, mut in_string, mut is_escaped) = (0usize, false, false);
    json.iter().any(|byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = in_string,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > DEEPEST
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_nesting_counts_as_deep() {
        let brackets = "[".repeat(DEEPEST + 1);
        assert!(is_too_deep(brackets.as_bytes()));
        assert!(!is_too_deep(format!(r#"{{"text":"\"{brackets}"}}"#).as_bytes()));
        assert!(!is_too_deep("[],".repeat(1000).as_bytes()));
    }
}
