//! Entry points for `cargo fuzz`. Each panics if a parser does, or if what it accepted breaks a promise.

use jiff::Timestamp;

use crate::admission::Review;
use crate::model::names::split_ordinal;
use crate::model::record::checksum;
use crate::model::workload::possible_sets;
use crate::model::{Config, Record, units};
use crate::report::audit_reader::AuditReader;

pub fn review(data: &[u8]) {
    if let Err(error) = Review::parse(data, &[]) {
        assert!(error.to_string().len() < 400 && !error.to_string().contains(char::is_control));
    }
}

pub fn claim_name(data: &[u8]) {
    let name = String::from_utf8_lossy(data);
    if let Some((stem, ordinal)) = split_ordinal(&name) {
        assert_eq!(format!("{stem}-{ordinal}"), name);
        assert!(possible_sets(&name).all(|set| stem.ends_with(&format!("-{set}"))));
    }
    let _ = units::quantity(&name).map(units::show_bytes);
}

pub fn config(data: &[u8]) {
    if let Ok(config) = Config::parse(data) {
        assert!(units::after(Timestamp::now(), config.trash.retention) < Timestamp::MAX);
    }
}

/// Also seals the input, since no mutation gets past the checksum by chance.
pub fn trash_record(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let sealed = format!(r#"{{"version":1,"sum":"{}","entry":{text}}}"#, checksum(&text));
    for record in [Record::decode(&text), Record::decode(&sealed)].into_iter().flatten() {
        let _ = record.expires_at().map(units::show_time);
        assert!(Record::decode(&record.encode()).is_ok());
    }
}

pub fn audit_log(data: &[u8]) {
    let _ = AuditReader::default().read(data, &mut |record| serde_json::to_string(&record).is_ok());
}
