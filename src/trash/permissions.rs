//! Checks a user's permissions before a command's first write, so that nothing stops half-way for want of one.

use futures::future::try_join_all;

use super::Error;
use crate::cluster::{Access, Cluster};
use crate::model::Kind;

pub const fn may(verb: &'static str, kind: Kind, subresource: &'static str) -> Access {
    Access { verb, kind, subresource }
}

/// What any turn of events can need, in taking a claim away from its pods.
pub const TO_REMOVE_CLAIMS: [Access; 9] = [
    may("get", Kind::Volume, ""),
    may("patch", Kind::Volume, ""),
    may("get", Kind::Claim, ""),
    may("patch", Kind::Claim, ""),
    may("delete", Kind::Claim, ""),
    may("list", Kind::Pod, ""),
    may("create", Kind::Pod, "eviction"),
    may("get", Kind::StatefulSet, ""),
    may("patch", Kind::StatefulSet, "status"),
];

pub const ROLE_HINT: &str = "the chart's ClusterRole holdfast-restore grants what is needed";

/// Refuses unless the user has all of these, naming those that are missing and then giving the hint.
pub async fn check(cluster: &Cluster, namespace: &str, needed: &[Access], hint: &str) -> Result<(), Error> {
    let scope = |access: &Access| if access.kind.is_namespaced() { namespace } else { "" };
    let allowed = try_join_all(needed.iter().map(|access| cluster.allows(access, scope(access)))).await?;
    let missing = needed.iter().zip(allowed).filter(|(_, is_allowed)| !is_allowed).map(|(access, _)| {
        let resource = format!("{}/{}", access.kind.api().plural, access.subresource);
        format!("{} {}", access.verb, resource.trim_end_matches('/'))
    });
    match missing.collect::<Vec<_>>().join(", ") {
        missing if missing.is_empty() => Ok(()),
        missing => Err(Error::Refused(format!("you may not {missing}; {hint}"))),
    }
}
