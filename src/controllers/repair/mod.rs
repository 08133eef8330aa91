//! Repairs what storage has stranded, and reports what cannot be repaired.

mod sets;
mod sweep;
mod terminating;
mod unbound;

use std::time::Duration;

use tokio::time::Instant;

pub use self::sets::Sets;
pub use self::sweep::Sweeper;
pub use self::terminating::Terminating;
pub use self::unbound::Unbound;
use crate::cluster::Error;
use crate::model::{Kind, PartialObject};
use crate::policy::hazards::Hazard;
use crate::report::{Actor, HOLDFAST};
use crate::trash::Server;

/// An Event lasts an hour, so a lasting hazard always has one.
pub const HAZARD_EVENT_EVERY: Duration = Duration::from_secs(1800);
const FIRST_BACK_OFF: Duration = Duration::from_secs(5);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(600);

/// The actor for a repair in this namespace. None if Holdfast may not write there, because of the mode or because the
/// namespace is terminating.
async fn actor_in(server: &Server, namespace: &str) -> Result<Option<Actor<'static>>, Error> {
    let namespace: Option<PartialObject> = server.reader.cluster.get(&Kind::Namespace.global(namespace)).await?;
    let is_leaving = namespace.as_ref().is_some_and(|namespace| namespace.metadata.is_terminating());
    let mode = server.config.mode_in(namespace.as_ref());
    Ok((mode.acts() && !is_leaving).then(|| Actor { mode, ..server.actor(HOLDFAST) }))
}

pub async fn report_hazard(server: &Server, hazard: &Hazard) -> Result<(), Error> {
    if actor_in(server, &hazard.namespace).await?.is_some() {
        server.report.record_hazard(hazard, &hazard.message(), HAZARD_EVENT_EVERY);
    }
    Ok(())
}

/// Spaces out a repair that does not help: 5 s, then twice as long each time, up to ten minutes.
#[derive(Clone, Default, PartialEq)]
struct BackOff {
    attempts: u32,
    not_before: Option<Instant>,
}

impl BackOff {
    fn allows(&self) -> bool {
        self.not_before.is_none_or(|time| Instant::now() >= time)
    }

    fn attempted(&mut self) {
        let pause = FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(self.attempts)).min(LONGEST_BACK_OFF);
        *self = Self { attempts: self.attempts.saturating_add(1), not_before: Some(Instant::now() + pause) };
    }
}
