//! The part of a scan that lists nodes, volumes and attachments. The server's sweep is this part alone.

use std::collections::{BTreeSet, HashSet};

use super::waiting::Waiting;
use super::wrong_disks::WrongDisks;
use super::{Scan, stuck};
use crate::cluster::{Error, Query};
use crate::model::affinity::NodeRef;
use crate::model::entry::Phase;
use crate::model::text::digest;
use crate::model::{Attachment, Entry, Kind, PartialObject, Volume};
use crate::policy::hazards::waits::Wait;
use crate::policy::hazards::{held_up, records, volumes};
use crate::policy::{Facts, each};
use crate::trash::{Role, Trash};

impl Scan<'_> {
    /// Finds the hazards of volumes, their records and their attachments, and shows each volume to `waiting`.
    pub async fn volumes(&mut self, waiting: &mut Waiting) -> Result<(), Error> {
        let (config, namespace, now) = (self.config, self.namespace, self.reader.cluster.now());
        // These sets hold digests. What they suggest is confirmed by reads, so a collision invents no hazard.
        let [mut nodes, mut names, mut disks, mut shared_disks] = <[HashSet<u64>; 4]>::default();
        let mut node_keys: BTreeSet<String> = config.node_keys.iter().cloned().collect();
        let note_node = |PartialObject { metadata }: PartialObject| {
            node_keys.extend(config.pins_of(&metadata).map(|(key, _)| key.clone()));
            let pins = config.pins_of(&metadata).map(digest).chain([digest(("", &metadata.name))]);
            (!metadata.is_terminating()).then(|| nodes.extend(pins))
        };
        let knows_nodes = self.list(&Query::new(Kind::Node, "").metadata_only(), note_node).await?.is_some();
        let node_keys = Vec::from_iter(node_keys);
        let is_gone = |pin: &NodeRef| match pin {
            NodeRef::Name(name) => knows_nodes && !nodes.contains(&digest(("", name))),
            NodeRef::Label { key, value } => knows_nodes && !nodes.contains(&digest((key, value))),
        };

        let (mut kept, mut wrong_disks) = (Vec::new(), WrongDisks::default());
        let mut pick = |volume: Volume| {
            let backings = volume.backings();
            shared_disks.extend(backings.iter().map(digest).filter(|disk| !disks.insert(*disk)));
            let entry = Entry::of(&volume);
            waiting.see_volume(&volume, entry.as_ref());
            let home = entry.as_ref().map(|entry| entry.record.claim.namespace.as_str()).or(volume.claim_namespace());
            if !namespace.is_empty() && home != Some(namespace) {
                return None;
            }
            names.insert(digest(&volume.metadata.name));
            waiting.waits.extend(Wait::of_volume(&volume, now));
            wrong_disks.see(&volume, entry.as_ref());
            waiting.leaving.extend(stuck::is_suspect(&volume, entry.as_ref()).then(|| volume.clone()));
            if entry.is_some_and(|entry| entry.phase() == Phase::Kept) {
                kept.extend(backings.iter().map(|backing| (digest(backing), volume.metadata.name.clone())));
            }
            let only_nodes = volume.spec.node_affinity.only_nodes(&node_keys);
            let is_suspect = volume.metadata.is_terminating()
                || (!only_nodes.is_empty() && only_nodes.iter().all(is_gone))
                || held_up::is_suspect(&volume.metadata)
                || records::check(&volume, config, now).is_some();
            is_suspect.then_some(volume)
        };
        let listed = self.list(&Query::new(Kind::Volume, ""), &mut pick).await?;
        let has_seen_all = listed.is_some();
        let suspects =
            if has_seen_all { listed } else { self.reader.list_kept_volumes(pick).await? }.unwrap_or_default();
        waiting.has_seen_volumes = has_seen_all;
        let of_volume = |facts: &Facts, volume: &Volume| {
            let found = [
                records::check(volume, config, now),
                held_up::volume_deletion(facts, volume, now)?,
                volumes::doomed(facts, volume)?,
                volumes::on_dead_node(facts, volume, config)?,
            ];
            Ok(found.into_iter().flatten())
        };
        self.judge(&suspects, of_volume).await?;
        self.judge_wrong_disks(wrong_disks, has_seen_all).await?;
        if !has_seen_all {
            return Ok(());
        }
        kept.retain(|(disk, _)| shared_disks.contains(disk));
        self.confirm_shared(kept.into_iter().map(|(_, volume)| volume).collect()).await?;

        let pick = |attachment: Attachment| {
            let is_known =
                attachment.spec.source.persistent_volume_name.as_ref().map(|name| names.contains(&digest(name)));
            let is_in_scope = namespace.is_empty() || is_known == Some(true);
            let lost_node = is_gone(&NodeRef::Name(attachment.spec.node_name.clone()));
            (is_in_scope && (lost_node || is_known == Some(false))).then_some(attachment)
        };
        let attachments = self.list(&Query::new(Kind::Attachment, ""), pick).await?;
        self.judge(&attachments.unwrap_or_default(), volumes::stale_attachment).await
    }

    /// Reports those of these kept volumes whose disk really is another's too.
    async fn confirm_shared(&mut self, names: BTreeSet<String>) -> Result<(), Error> {
        let read = |facts: &Facts| each(names.iter().map(|name| Ok(facts.volume(name)?.cloned())));
        let kept = self.reader.ask(read).await?;
        let kept: Vec<&Volume> = kept.iter().flatten().collect();
        let trash = Trash { reader: self.reader, config: self.config, user: "", role: Role::Administrator };
        let sharing = trash.sharing(kept.iter().copied()).await?;
        let found =
            kept.iter().filter_map(|kept| Some(volumes::shared_disk(kept, sharing.check(kept)?.err()?.first()?)));
        self.hazards.extend(found);
        Ok(())
    }
}
