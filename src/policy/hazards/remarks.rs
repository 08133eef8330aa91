//! What Kubernetes and the storage drivers have said of one object, in its Events.

use jiff::Timestamp;

use crate::model::RecordedEvent;
use crate::model::text::clip;

/// How much of a message is kept, and shown.
pub const QUOTED_BYTES: usize = 400;

/// A summary of one object's Events. It stays small, however many it has seen.
#[derive(Debug, Default)]
pub struct Remarks {
    last: Option<Remark>,
    last_warning: Option<Remark>,
    provisioning_began_at: Option<Timestamp>,
    expansion_began_at: Option<Timestamp>,
}

#[derive(Debug)]
struct Remark {
    at: Timestamp,
    reason: Box<str>,
    message: Box<str>,
}

impl Remarks {
    pub fn see(&mut self, event: &RecordedEvent) {
        let (at, reason) = (event.last_seen(), event.reason.as_str());
        let warning = event.is_warning().then_some(&mut self.last_warning);
        for slot in [&mut self.last].into_iter().chain(warning) {
            if slot.as_ref().is_none_or(|known| known.at <= at) {
                *slot = Some(Remark { at, reason: reason.into(), message: clip(&event.message, QUOTED_BYTES).into() });
            }
        }
        let began_at = match reason {
            "ExternalProvisioning" | "Provisioning" | "ProvisioningFailed" => &mut self.provisioning_began_at,
            "ExternalExpanding" => &mut self.expansion_began_at,
            _ => return,
        };
        *began_at = began_at.iter().copied().chain([event.first_seen()]).min();
    }

    /// The reason and the message of the latest Event.
    pub fn last(&self) -> Option<(&str, &str)> {
        self.last.as_ref().map(|remark| (&*remark.reason, &*remark.message))
    }

    /// What best explains a wait that began at `since`: its latest warning, or else the message of the `condition` that
    /// it waits in, or else its latest Event. Routine Events repeat, and would hide an error.
    pub fn most_telling<'a>(&'a self, since: Timestamp, condition: &'a str) -> &'a str {
        let during = |remark: &'a Option<Remark>| Some(&*remark.as_ref().filter(|remark| remark.at >= since)?.message);
        let condition = Some(condition).filter(|message| !message.is_empty());
        during(&self.last_warning).or(condition).or(during(&self.last)).unwrap_or_default()
    }

    /// The driver's error, if it has failed to delete a volume's disk.
    pub fn deletion_error(&self) -> Option<&str> {
        let failures = [&self.last_warning, &self.last].into_iter().flatten();
        failures.filter(|remark| &*remark.reason == "VolumeFailedDelete").map(|remark| &*remark.message).next()
    }

    /// When a provisioner was first asked for a claim's disk.
    pub fn provisioning_began_at(&self) -> Option<Timestamp> {
        self.provisioning_began_at
    }

    /// When a driver was first asked to make it larger.
    pub fn expansion_began_at(&self) -> Option<Timestamp> {
        self.expansion_began_at
    }
}
