//! The namespace that a disk would return to, and the stamp that ties a namespace to an earlier one of its name.

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;

use crate::model::{Application, AutoRestore, Config, Meta, Mode, NamespaceId, PartialObject, Record, keys};
use crate::policy::{Facts, Known, if_readable};

/// How many earlier namespaces a stamp names.
const STAMPED: usize = 8;

pub struct Home {
    pub title: Title,
    pub mode: Mode,
    /// What its label says.
    pub setting: Option<AutoRestore>,
}

/// What right a namespace has to a kept disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Title {
    Own,
    /// A deployer made it again from the source of the disk's namespace. That allows an automatic restore, and no more.
    Stamped,
    None,
}

impl Home {
    /// The namespace that has the name of the record's. If there is none to stay, this is the one that a revert would
    /// create.
    pub fn of(facts: &Facts, record: &Record, config: &Config, is_going: bool) -> Known<Self> {
        let read = if_readable(facts.namespace(&record.claim.namespace))?;
        let live = read.flatten().filter(|found| !is_going && !found.metadata.is_terminating());
        let saved = PartialObject { metadata: record.namespace_meta() };
        let title = match live.map(|found| &found.metadata) {
            Some(live) if NamespaceId::of(live).owns_disk(record, config) => Title::Own,
            Some(live) if is_stamped_for(live, record) => Title::Stamped,
            Some(_) => Title::None,
            None if read.is_none() || config.trash.trust_namespace_names => Title::Own,
            None if has_source_of(&saved.metadata, record) => Title::Stamped,
            None => Title::None,
        };
        let namespace = live.unwrap_or(&saved);
        Ok(Self { title, mode: config.mode_in(Some(namespace)), setting: namespace.metadata.auto_restore() })
    }
}

/// The source is compared again, since nobody removes a forged stamp while Holdfast is down.
fn is_stamped_for(namespace: &Meta, record: &Record) -> bool {
    let mut uids = namespace.annotation(keys::EARLIER_NAMESPACES).into_iter().flat_map(|uids| uids.split(','));
    uids.any(|uid| Some(uid) == record.namespace.uid.as_deref()) && has_source_of(namespace, record)
}

fn has_source_of(namespace: &Meta, record: &Record) -> bool {
    Application::of(namespace).shares_source_with(&Application::of(&record.namespace_meta()))
}

/// The stamp of a namespace that a deployer is creating. It must be shown each record of that namespace's name.
#[derive(Default)]
pub struct Stamp(Vec<(Reverse<Timestamp>, String)>);

impl Stamp {
    pub fn see(&mut self, namespace: &Meta, record: &Record) {
        let uid = record.namespace.uid.clone().filter(|_| record.policy.destroys() && has_source_of(namespace, record));
        self.0.extend(uid.map(|uid| (Reverse(record.kept_at), uid)));
    }

    /// The annotation's text. None if no earlier namespace of the same source has a disk in the trash.
    pub fn text(self) -> Option<String> {
        let uids = self.0.into_iter().sorted().map(|(_, uid)| uid).unique().take(STAMPED).join(",");
        (!uids.is_empty()).then_some(uids)
    }
}
