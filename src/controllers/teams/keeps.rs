//! Keeps the volume of a claim that a team's command is about to remove. The claim's approval names who asked.

use std::time::Duration;

use serde_json::json;

use super::requests::tell;
use crate::cluster::Error;
use crate::controllers::queue::{Requeue, WorkQueue};
use crate::model::{Claim, Kind, Ref};
use crate::policy::{Waiver, approval};
use crate::trash::{self, Cause, Server, asking};

pub struct KeepRequests<'a> {
    server: &'a Server,
    queue: WorkQueue<()>,
}

impl<'a> KeepRequests<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self { server, queue: WorkQueue::new("keep-requests", 1.0) }
    }

    pub fn on_claim(&self, claim: &Claim) {
        asking::keep_request(claim, self.server.now()).inspect(|_| self.queue.enqueue(&claim.to_ref(), Duration::ZERO));
    }

    pub async fn run(&self) {
        self.queue.run(async |claim, (): &mut ()| self.reconcile(claim).await.map(|()| Requeue::Never)).await;
    }

    async fn reconcile(&self, object: &Ref) -> Result<(), Error> {
        let (cluster, now) = (&self.server.reader.cluster, self.server.now());
        let Some(claim) = cluster.get::<Claim>(object).await? else { return Ok(()) };
        let Some((occasion, at)) = asking::keep_request(&claim, now) else { return Ok(()) };
        let Ok(Some(Waiver::Approval { by, reason })) = approval::check(&claim.metadata, now) else { return Ok(()) };
        let Some(uid) = cluster.served(Kind::KeptVolume).await?.map(|_| &claim.metadata.uid) else { return Ok(()) };
        let trash = self.server.trash(&by, Cause::Request { object, uid, at });
        match trash.keep_disk(&claim, occasion, &reason.unwrap_or_default()).await {
            Err(trash::Error::Cluster(error)) => return Err(error),
            Err(trash::Error::Refused(why)) => tell(self.server, (object, uid), &by, true, &why.to_string()),
            Ok(_) => {}
        }
        // The approval served only to name the user. The command approves again when it deletes the claim.
        let withdrawn = json!({"metadata": {"annotations": approval::withdrawn()}});
        cluster.patch(Kind::Claim, &claim.metadata, withdrawn).await.map(drop)
    }
}
