//! The steps of a kept volume's life, as the audit log, Events and metrics name them.

use crate::model::record::DISMISSED;
use crate::model::rule::spelled;
use crate::model::units::{show_duration, show_time};
use crate::model::{Reason, Record};

spelled! {
    TrashStep {
        Keep = "keep",
        KeepAhead = "keep-ahead",
        Miss = "miss",
        Release = "release",
        Extend = "extend",
        Dismiss = "dismiss",
        Expire = "expire",
        Purge = "purge",
        Replace = "replace",
        Restore = "restore",
        Withdraw = "withdraw",
        Finish = "finish",
        Undo = "undo",
        Drop = "drop",
    }
}

impl TrashStep {
    /// The step that someone else's write takes, going by the record before and after it, and by whether the volume
    /// is then set to destroy its disk.
    pub fn between(old: Option<&Record>, new: Option<&Record>, destroys: bool, is_bound: bool) -> Option<Self> {
        Some(match (old, new) {
            (old, Some(new)) => return Self::of_save(old, new),
            (None, None) => return None,
            (Some(old), None) if old.restore.is_some() && is_bound => Self::Finish,
            (Some(old), None) if destroys && old.is_ahead() && is_bound => Self::Undo,
            (Some(_), None) if destroys => Self::Purge,
            (Some(_), None) => Self::Drop,
        })
    }

    /// The step that storing a record takes. None if it only refreshes the old one.
    pub(super) fn of_save(old: Option<&Record>, new: &Record) -> Option<Self> {
        let was_restoring = old.is_some_and(|old| old.restore.is_some());
        let is_replaced = |record: &Record| matches!(record.why(), Reason::Replaced { .. });
        Some(match old {
            _ if new.restore.is_some() && !was_restoring => Self::Restore,
            _ if new.restore.is_none() && was_restoring => Self::Withdraw,
            _ if is_replaced(new) && !old.is_some_and(is_replaced) => Self::Replace,
            Some(old) if old.kept_at == new.kept_at && old.retention_seconds < new.retention_seconds => Self::Extend,
            Some(old) if old.given_up.is_none() && new.given_up.as_deref() == Some(DISMISSED) => Self::Dismiss,
            Some(old) if old.claim.uid == new.claim.uid && old.is_ahead() == new.is_ahead() => return None,
            _ if new.is_ahead() => Self::KeepAhead,
            _ => Self::Keep,
        })
    }

    /// Words the step. `record` is the one that it stores, or else the one that it drops.
    pub fn describe(self, record: &Record) -> String {
        let target = record.restore_target().map(|target| target.qualified()).unwrap_or_default();
        match (self, record.expires_at()) {
            (Self::Keep | Self::Replace | Self::Miss, _) => format!("it is kept: {}", record.reason),
            (Self::KeepAhead, _) if record.why() == Reason::Protected => {
                "its claim is protected, so it is kept ahead".into()
            }
            (Self::KeepAhead, _) => "its claim is live, and it stays kept ahead as a refusal promised".into(),
            (Self::Release, _) => "its claim is gone, and its time in the trash starts".into(),
            (Self::Extend, Some(expiry)) => format!("it is kept until {}", show_time(expiry)),
            (Self::Extend, None) => format!("it is kept for {}", show_duration(record.retention())),
            (Self::Dismiss, _) => "its loss was meant, so it raises nothing and does not come back by itself".into(),
            (Self::Expire, _) => "its time in the trash is over, and its disk goes".into(),
            (Self::Purge, _) => "it is purged, and its disk goes".into(),
            (Self::Restore, _) if record.is_restoring_by_itself() => {
                format!("it is to come back by itself as claim {target}")
            }
            (Self::Finish, _) if record.is_restoring_by_itself() => {
                format!(
                    "it was deleted at {}, and has come back by itself as claim {target}",
                    show_time(record.kept_at)
                )
            }
            (Self::Restore, _) => format!("it is to be restored as claim {target}"),
            (Self::Withdraw, _) => "its restore is called off, and it is back in the trash".into(),
            (Self::Finish, _) => format!("it is restored as claim {target}, and has left the trash"),
            (Self::Undo, _) => "its claim stays, so its reclaim policy is back".into(),
            (Self::Drop, _) => "it has left the trash, and its reclaim policy stays as it is".into(),
        }
    }
}
