//! The part of a scan that asks why a volume does not go.

use std::collections::HashMap;

use super::Scan;
use crate::cluster::{Error, Query, if_allowed};
use crate::model::{Attachment, Entry, Kind, Volume};
use crate::policy::hazards::remarks::Remarks;
use crate::policy::hazards::stuck::{self, Findings};

/// Whether the volume is worth a closer look.
pub fn is_suspect(volume: &Volume, entry: Option<&Entry>) -> bool {
    stuck::is_leaving(volume) || (entry.is_some_and(Entry::is_in_trash) && volume.deletion_secret().is_some())
}

impl Scan<'_> {
    pub(super) async fn stuck_volumes(
        &mut self,
        suspects: &[Volume],
        remarks: &HashMap<String, Remarks>,
    ) -> Result<(), Error> {
        let (cluster, mut secrets) = (&self.reader.cluster, HashMap::new());
        let mut attachments = HashMap::new();
        if suspects.iter().any(stuck::is_leaving) {
            attachments.extend(suspects.iter().map(|volume| (volume.metadata.name.clone(), None)));
            let see = |found: Attachment| {
                attachments.get_mut(found.spec.source.persistent_volume_name.as_ref()?).map(|slot| *slot = Some(found))
            };
            if_allowed(cluster.list(&Query::new(Kind::Attachment, ""), see).await)?;
        }
        for volume in suspects {
            let secret = volume.deletion_secret();
            if let Some(secret) = secret.as_ref().filter(|secret| !secrets.contains_key(*secret)) {
                secrets.insert(secret.clone(), if_allowed(cluster.exists(secret).await)?);
            }
            let findings = Findings {
                missing_secret: secret.filter(|secret| secrets[secret] == Some(false)),
                attachment: attachments.get(&volume.metadata.name).and_then(Option::as_ref),
                error: remarks.get(&volume.metadata.uid).and_then(Remarks::deletion_error),
            };
            self.hazards.extend(stuck::check(volume, findings, self.config, cluster.now()));
        }
        Ok(())
    }
}
