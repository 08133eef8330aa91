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

/// By a digest of what was asked, when it was last seen.
#[derive(Default)]
pub struct Repeats(HashMap<u64, Timestamp>);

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
        let key = digest((&record.object_uid, &record.operation, &record.user, is_refused, record.dry_run, detail));
        let is_close = |last: &Timestamp| record.time.duration_since(*last).unsigned_abs() <= window;
        let is_repeat = self.0.get(&key).is_some_and(is_close);
        // A client that retries a refusal in a tight loop makes more than one request.
        if !(is_repeat && is_refused) {
            self.0.insert(key, record.time);
        }
        is_repeat
    }
}
