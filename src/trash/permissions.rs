//! Checks a user's permissions before a command's first write, so that nothing stops half-way for want of one.

use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;
use tokio::time::Instant;

use super::{Error, Refusal, Role};
use crate::cluster::{self, Access, Cluster, Problem};
use crate::model::Kind;

pub const fn may(verb: &'static str, kind: Kind, subresource: &'static str) -> Access {
    Access { verb, kind, subresource }
}

const ON_CLAIMS_AND_PODS: [Access; 6] = [
    may("get", Kind::Claim, ""),
    may("patch", Kind::Claim, ""),
    may("delete", Kind::Claim, ""),
    may("list", Kind::Pod, ""),
    may("create", Kind::Pod, "eviction"),
    may("get", Kind::StatefulSet, ""),
];
pub const WRITE_VOLUMES: Access = may("patch", Kind::Volume, "");
pub const ROLE_HINT: &str =
    "the role edit in the namespace, or the chart's ClusterRole holdfast-restore, grants what is needed";
/// A server that hangs holds a request up for longer than this.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// Finds out whether the user may write to volumes, or has to ask the server. A user who may do neither counts as an
/// administrator, and is then told which permissions are missing.
pub async fn role(cluster: &Cluster, namespace: &str) -> Result<Role<'static>, Error> {
    let is_team = !cluster.allows(&WRITE_VOLUMES, "").await?
        && cluster.allows(&may("patch", Kind::KeptVolume, ""), namespace).await?
        && cluster.served(Kind::KeptVolume).await?.is_some();
    if !is_team {
        return Ok(Role::Administrator);
    }
    match cluster.until(Instant::now() + PROBE_TIMEOUT).reaches_webhook(namespace).await {
        Ok(false) | Err(cluster::Error { problem: Problem::Timeout, .. }) => Err(Refusal::ServerIsDown.into()),
        // A quota or a policy may refuse the probe. A request that gets no stamp still shows that the server is down.
        _ => Ok(Role::Team),
    }
}

/// Every permission that taking a claim away from its pods can need.
pub fn to_remove_claims(role: Role) -> Vec<Access> {
    let own: &[Access] = match role {
        Role::Team => &[
            may("get", Kind::KeptVolume, ""),
            may("patch", Kind::KeptVolume, ""),
            may("create", Kind::DiskRequest, ""),
            may("get", Kind::DiskRequest, ""),
            may("patch", Kind::StatefulSet, ""),
        ],
        _ => &[may("get", Kind::Volume, ""), WRITE_VOLUMES, may("patch", Kind::StatefulSet, "status")],
    };
    [own, &ON_CLAIMS_AND_PODS].concat()
}

/// Refuses unless the user has all of these, naming those that are missing and then giving the hint.
pub async fn check(cluster: &Cluster, namespace: &str, needed: &[Access], hint: &'static str) -> Result<(), Error> {
    let scope = |access: &Access| if access.kind.is_namespaced() { namespace } else { "" };
    let allowed = try_join_all(needed.iter().map(|access| cluster.allows(access, scope(access)))).await?;
    let mut missing = needed.iter().zip(allowed).filter(|(_, is_allowed)| !is_allowed).map(|(access, _)| {
        let resource = format!("{}/{}", access.kind.api().plural, access.subresource);
        format!("{} {}", access.verb, resource.trim_end_matches('/'))
    });
    match missing.join(", ") {
        missing if missing.is_empty() => Ok(()),
        missing => Err(Refusal::Forbidden { missing, hint }.into()),
    }
}
