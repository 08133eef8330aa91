//! The envelope in which a trash record or a mark is stored: a version, and a checksum that shows an edit.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Sealed<'a> {
    version: u32,
    /// Over the exact text of `entry`. It detects edits, not forgery.
    sum: String,
    #[serde(borrow)]
    entry: &'a RawValue,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RecordError {
    #[error("is unreadable")]
    Unreadable,
    #[error("was edited")]
    Edited,
    #[error("has version {0}, which needs a newer Holdfast")]
    Version(u32),
}

pub fn seal(entry: &impl Serialize) -> String {
    // Only a map whose keys are not strings could fail to serialize.
    let entry = serde_json::value::to_raw_value(entry).unwrap_or_default();
    serde_json::to_string(&Sealed { version: VERSION, sum: checksum(entry.get()), entry: &entry }).unwrap_or_default()
}

pub fn unseal<T: DeserializeOwned>(text: &str) -> Result<T, RecordError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = serde_json::from_str(text).map_err(|_| RecordError::Unreadable)?;
    if version != VERSION {
        return Err(RecordError::Version(version));
    }
    let sealed: Sealed = serde_json::from_str(text).map_err(|_| RecordError::Unreadable)?;
    if sealed.sum != checksum(sealed.entry.get()) {
        return Err(RecordError::Edited);
    }
    serde_json::from_str(sealed.entry.get()).map_err(|_| RecordError::Unreadable)
}

/// The first 64 bits of SHA-256, in hex.
pub fn checksum(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
