//! Finds out whether Holdfast is down, as far as the user's permissions allow.

use super::Result;
use super::installation::{ConfigSource, Installation};
use super::session::Session;
use crate::cluster::{Error, Problem, if_allowed};
use crate::model::{Kind, Ref, Workload};
use crate::policy::hazards::Hazard;
use crate::policy::hazards::outage::Outage;

impl Installation {
    /// None while Holdfast answers, where it is not installed, and where the user cannot tell.
    pub async fn outage(&self, session: &Session) -> Result<Option<Outage>> {
        if self.source != ConfigSource::Installed {
            return Ok(None);
        } else if !self.is_registered {
            return Ok(Some(Outage::Unregistered));
        }
        let is_down = match self.probe(session).await {
            Some(is_reached) => !is_reached,
            None => {
                let found = if_allowed(session.reader.cluster.get::<Workload>(&self.deployment()).await)?;
                found.flatten().is_some_and(|found| found.status.available_replicas == 0)
            }
        };
        Ok(is_down.then_some(Outage::Unreachable { fails_closed: self.fails_closed }))
    }

    /// Whether the API server reaches the webhook. None if the user may not create a claim to find out.
    async fn probe(&self, session: &Session) -> Option<bool> {
        let namespace = [&*session.namespace, "default"].into_iter().find(|name| !self.config.excludes(name))?;
        match session.reader.cluster.reaches_webhook(namespace).await {
            Err(Error { problem: Problem::Timeout, .. }) => Some(false),
            answer => answer.ok(),
        }
    }

    fn deployment(&self) -> Ref {
        Kind::Deployment.named(&self.namespace, &self.name)
    }

    /// The outage, as `scan` reports it.
    pub fn hazard(&self, outage: Outage) -> Hazard {
        outage.hazard(&self.deployment(), &self.config, self.command_to_set(""))
    }
}
