//! The part of a scan that looks at Velero's restores. The server asks the same of one that is being created.

use super::Scan;
use crate::cluster::{Error, Query, if_allowed};
use crate::model::velero::{VeleroBackup, VeleroRestore};
use crate::model::{Entry, Kind, Volume, keys};
use crate::policy::hazards::velero;

impl Scan<'_> {
    /// Velero's namespace is not the scanned one, so a user who may not look there is not missing a permission.
    pub(super) async fn open_backup_restores(&mut self) -> Result<(), Error> {
        let pick = |restore: VeleroRestore| restore.is_open().then_some(restore);
        let open = if_allowed(self.reader.cluster.list(&Query::new(Kind::VeleroRestore, ""), pick).await)?;
        self.backup_restores(&open.unwrap_or_default()).await
    }

    /// Finds the kept volumes that these restores wait for.
    pub async fn backup_restores(&mut self, restores: &[VeleroRestore]) -> Result<(), Error> {
        if restores.is_empty() {
            return Ok(());
        }
        let selector = match self.namespace {
            "" => keys::KEPT_FROM.into(),
            namespace => format!("{}={namespace}", keys::KEPT_FROM),
        };
        let pick = |volume: Volume| Entry::of(&volume).filter(|_| volume.is_released()).map(Entry::abridged);
        let entries = self.list(&Query::new(Kind::Volume, "").labels(selector), pick).await?.unwrap_or_default();
        for restore in restores.iter().filter(|_| !entries.is_empty()) {
            let backup: Option<VeleroBackup> = match restore.backup() {
                Some(backup) => if_allowed(self.reader.cluster.get(&backup).await)?.flatten(),
                None => None,
            };
            self.hazards.extend(velero::check(restore, backup.as_ref(), &entries));
        }
        Ok(())
    }
}
