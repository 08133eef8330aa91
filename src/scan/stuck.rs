//! The part of a scan that asks why a volume does not go.

use std::collections::HashMap;

use serde::Deserialize;

use super::Scan;
use crate::cluster::{Error, Query, if_allowed};
use crate::model::{Attachment, Entry, Kind, Meta, Volume};
use crate::policy::hazards::stuck::{self, Findings};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    involved_object: Meta,
    last_timestamp: Option<String>,
    message: String,
}

/// Whether the volume is worth a closer look.
pub fn is_suspect(volume: &Volume, entry: Option<&Entry>) -> bool {
    stuck::is_leaving(volume) || (entry.is_some_and(Entry::is_in_trash) && volume.deletion_secret().is_some())
}

impl Scan<'_> {
    pub(super) async fn stuck_volumes(&mut self, suspects: Vec<Volume>) -> Result<(), Error> {
        let (cluster, mut secrets) = (&self.reader.cluster, HashMap::new());
        let (mut attachments, mut errors) = (HashMap::new(), Vec::new());
        if suspects.iter().any(stuck::is_leaving) {
            attachments.extend(suspects.iter().map(|volume| (volume.metadata.name.clone(), None)));
            let see = |found: Attachment| {
                attachments.get_mut(found.spec.source.persistent_volume_name.as_ref()?).map(|slot| *slot = Some(found))
            };
            if_allowed(cluster.list(&Query::new(Kind::Attachment, ""), see).await)?;
            let failures = Query::new(Kind::Event, "default").fields("reason=VolumeFailedDelete");
            errors = if_allowed(cluster.list(&failures, Some::<Event>).await)?.unwrap_or_default();
            errors.sort_by(|a, b| a.last_timestamp.cmp(&b.last_timestamp));
        }
        let errors: HashMap<String, String> =
            errors.into_iter().map(|event| (event.involved_object.uid, event.message)).collect();
        for volume in &suspects {
            let secret = volume.deletion_secret();
            if let Some(secret) = secret.as_ref().filter(|secret| !secrets.contains_key(*secret)) {
                secrets.insert(secret.clone(), if_allowed(cluster.exists(secret).await)?);
            }
            let findings = Findings {
                missing_secret: secret.filter(|secret| secrets[secret] == Some(false)),
                attachment: attachments.get(&volume.metadata.name).and_then(Option::as_ref),
                error: errors.get(&volume.metadata.uid).cloned(),
            };
            self.hazards.extend(stuck::check(volume, findings, self.config, cluster.now()));
        }
        Ok(())
    }
}
