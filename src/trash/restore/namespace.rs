//! Makes a deleted namespace again.

use serde_json::json;

use crate::model::Kind;
use crate::policy::restore::NamespacePlan;
use crate::trash::{Error, Progress, Trash};

pub async fn step(trash: Trash<'_>, plan: &NamespacePlan) -> Result<Progress, Error> {
    let metadata = json!({"name": plan.name, "labels": plan.labels, "annotations": plan.annotations});
    let is_made = trash.reader.cluster.create_if_missing(Kind::Namespace, "", json!({"metadata": metadata})).await?;
    Ok(if is_made { Progress::Did(format!("created namespace {}", plan.name)) } else { Progress::Finished })
}
