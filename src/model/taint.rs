//! Taints and tolerations.

use serde::{Deserialize, Serialize};

/// A taint, or with an operator, a toleration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    operator: String,
    value: String,
    pub(super) effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    toleration_seconds: Option<i64>,
}

impl Taint {
    pub(super) fn tolerates(&self, taint: &Self) -> bool {
        [(&self.key, &taint.key), (&self.effect, &taint.effect)]
            .iter()
            .all(|(own, other)| own.is_empty() || own == other)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}
