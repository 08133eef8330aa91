//! A claim that takes the name of a kept disk, as far as automatic restore looks at it.

use jiff::Timestamp;

use super::fit;
use crate::model::claim::ClaimSpec;
use crate::model::{Application, AutoRestore, Claim, Config, Entry, Group, Ref, User, Workload, keys};
use crate::policy::trash::belonging;
use crate::policy::{Facts, Known, deployers};

pub struct NewClaim {
    pub object: Ref,
    pub spec: ClaimSpec,
    pub application: Application,
    /// What its own label says.
    pub setting: Option<AutoRestore>,
    pub creator: Creator,
    /// The set whose template gives its name.
    pub set: Option<Workload>,
    /// Its UID and the time of its creation, once it exists.
    pub stored: Option<(String, Timestamp)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Creator {
    Deployer,
    StatefulSet,
    /// It takes a new claim for empty, and writes into it.
    BackupTool,
    Other,
}

impl NewClaim {
    /// The claim that this user is creating.
    pub fn created_by(facts: &Facts, claim: &Claim, user: &User, config: &Config) -> Known<Self> {
        let new = Self::of(facts, claim)?;
        let creator = match new.creator {
            Creator::BackupTool => Creator::BackupTool,
            _ if user.is_backup_tool() => Creator::BackupTool,
            _ if new.set.is_some() && user.is_set_controller() => Creator::StatefulSet,
            _ if config.is_deployer(user, &claim.metadata) => Creator::Deployer,
            _ => Creator::Other,
        };
        Ok(Self { creator, ..new })
    }

    /// A live claim, as it was when it was created. Who did that is mostly no longer to be seen, so this takes the
    /// answer that would have let a disk return.
    pub fn stored(facts: &Facts, claim: &Claim) -> Known<Self> {
        let (mut new, meta) = (Self::of(facts, claim)?, &claim.metadata);
        if !claim.is_prebound() {
            new.spec.volume_name.clear();
        }
        Ok(Self { stored: Some((meta.uid.clone(), meta.creation_timestamp.unwrap_or_default())), ..new })
    }

    /// The claim that a revert would create for this entry.
    pub fn like(Entry { volume, record, .. }: &Entry) -> Self {
        let (meta, mut spec) = (record.claim.meta(), record.claim.spec.clone());
        (spec.volume_name, spec.resources.requests) = (String::new(), record.size_on(volume).clone());
        let creator = match record.group.as_ref().and_then(Group::replicas) {
            Some(_) => Creator::StatefulSet,
            None if deployers::is_made_by_a_controller(&meta) => Creator::Other,
            None => Creator::Deployer,
        };
        let (object, application, setting) = (record.claim.to_ref(), record.application(), meta.auto_restore());
        Self { object, spec, application, setting, creator, set: None, stored: None }
    }

    fn of(facts: &Facts, claim: &Claim) -> Known<Self> {
        let (object, application) = (claim.to_ref(), belonging::application_of(facts, claim)?);
        let set = fit::sets_making(facts, &object)?.into_iter().next();
        let creator = match &set {
            _ if claim.metadata.label(keys::VELERO_RESTORE).is_some() => Creator::BackupTool,
            Some(_) => Creator::StatefulSet,
            None => Creator::Deployer,
        };
        let (spec, setting) = (claim.spec.clone(), claim.metadata.auto_restore());
        Ok(Self { object, spec, application, setting, creator, set, stored: None })
    }
}
