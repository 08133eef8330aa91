//! Tells a new request from another review of the same one. The API server reviews a request again whenever its object
//! has changed meanwhile, and Kubernetes' controllers repeat a deletion until the object is gone.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::Decision;
use crate::model::text::digest;
use crate::report::audit::AuditRecord;

/// Records this close together are of one request: for a refusal, a deletion that passed, and anything else.
const ONE_REFUSAL: Duration = Duration::from_secs(1);
const ONE_DELETION: Duration = Duration::from_mins(10);
const ONE_WRITE: Duration = Duration::from_secs(5);

/// By a digest of who did what to which object: the last such record's time, and a digest of its detail.
#[derive(Default)]
pub struct Repeats(HashMap<u64, (Timestamp, u64)>);

impl Repeats {
    /// Notes the record, and says whether it repeats an earlier one.
    pub fn sees_again(&mut self, record: &AuditRecord) -> bool {
        if record.object_uid.is_empty() {
            return false;
        }
        let is_refused = record.decision == Decision::Deny;
        let (window, detail) = match &*record.operation {
            _ if is_refused => (ONE_REFUSAL, ""),
            "DELETE" if !record.dry_run => (ONE_DELETION, ""),
            _ => (ONE_WRITE, &*record.message),
        };
        let key = digest((&record.object_uid, &record.operation, &record.user, is_refused, record.dry_run));
        let detail = digest(detail);
        let is_same = |(time, last): &(Timestamp, u64)| {
            *last == detail && record.time.duration_since(*time).unsigned_abs() <= window
        };
        let is_repeat = self.0.get(&key).is_some_and(is_same);
        // A client that retries a refusal in a tight loop makes more than one request.
        if !(is_repeat && is_refused) {
            self.0.insert(key, (record.time, detail));
        }
        is_repeat
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_a_repeat_only_until_another_comes_between() {
        let mut repeats = Repeats::default();
        let seen = ["began", "began", "finished", "began", "finished", "finished"].map(|message| {
            let (operation, object_uid) = ("TRASH".into(), "volume".into());
            repeats.sees_again(&AuditRecord {
                operation,
                object_uid,
                message: message.into(),
                ..AuditRecord::default()
            })
        });
        assert_eq!(seen, [false, true, false, false, false, true]);
    }
}
