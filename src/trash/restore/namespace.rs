//! The namespace that claims are restored into: whether the user may work there, and making it again.

use serde_json::json;

use crate::model::meta::StringMap;
use crate::model::{Kind, PartialObject};
use crate::policy::restore::Source;
use crate::trash::permissions::{self, ROLE_HINT, may};
use crate::trash::{Error, Progress, Trash};

/// A namespace that must be made again.
pub struct NamespacePlan {
    name: String,
    labels: Option<StringMap>,
    annotations: StringMap,
}

impl NamespacePlan {
    /// Checks the namespace and the user's permissions in it, once for all of `sources`. None if it exists.
    pub async fn of(trash: Trash<'_>, name: &str, sources: &[&Source]) -> Result<Option<Self>, Error> {
        let cluster = &trash.reader.cluster;
        let found: Option<PartialObject> = cluster.get(&Kind::Namespace.global(name)).await?;
        let mut needed = permissions::to_remove_claims(trash.role);
        needed.push(may("create", Kind::Claim, ""));
        needed.extend(found.is_none().then_some(may("create", Kind::Namespace, "")));
        permissions::check(cluster, name, &needed, ROLE_HINT).await?;
        let own = sources.iter().map(|source| &source.record).filter(|record| record.claim.namespace == name);
        match (found, own.max_by_key(|record| (record.namespace_labels.is_some(), record.kept_at))) {
            (Some(found), _) if found.metadata.is_terminating() => {
                Err(Error::Refused(format!("namespace {name} is terminating; restore once it is gone")))
            }
            (Some(_), _) => Ok(None),
            (None, Some(newest)) => Ok(Some(Self {
                name: name.into(),
                labels: newest.namespace_labels.clone(),
                annotations: newest.namespace_annotations.clone(),
            })),
            (None, None) => Err(Error::Refused(format!("namespace {name} does not exist; create it first"))),
        }
    }

    pub fn describe(&self) -> String {
        let labels = if self.labels.is_some() {
            "with its old labels and annotations"
        } else {
            "without its old labels, which were not saved"
        };
        format!("create namespace {}, {labels}", self.name)
    }

    pub async fn carry_out(&self, trash: Trash<'_>) -> Result<Progress, Error> {
        let metadata = json!({"name": self.name, "labels": self.labels, "annotations": self.annotations});
        let is_made =
            trash.reader.cluster.create_if_missing(Kind::Namespace, "", json!({"metadata": metadata})).await?;
        Ok(if is_made { Progress::Did(format!("created namespace {}", self.name)) } else { Progress::Finished })
    }
}
