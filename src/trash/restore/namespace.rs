//! Makes a deleted namespace again, once the old one has gone.

use serde_json::json;

use crate::cluster::if_allowed;
use crate::model::{Kind, PartialObject};
use crate::policy::restore::NamespacePlan;
use crate::trash::{Error, Progress, Trash};

pub async fn step(trash: Trash<'_>, plan: &NamespacePlan) -> Result<Progress, Error> {
    let (cluster, object) = (&trash.reader.cluster, Kind::Namespace.global(&plan.name));
    match cluster.get::<PartialObject>(&object).await? {
        Some(found) if found.metadata.is_terminating() => Ok(Progress::Waiting(format!("{object} to go"))),
        Some(_) => Ok(Progress::Finished),
        None => {
            let metadata = json!({"name": plan.name, "labels": plan.labels, "annotations": plan.annotations});
            cluster.create(Kind::Namespace, "", json!({"metadata": metadata})).await?;
            if_allowed(cluster.disown(&object, json!({})).await)?;
            Ok(Progress::Did(format!("created {object}")))
        }
    }
}
