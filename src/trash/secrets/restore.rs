//! Puts one Secret back from its copy. Like a disk's restore, it can be killed anywhere and run again.

use serde_json::{Value, json};

use super::{Copies, record_of};
use crate::cluster::{Query, if_allowed};
use crate::facts::UNFINISHED;
use crate::model::saved_claim::untrack;
use crate::model::secret::{KeptSecret, Secret, SecretRecord};
use crate::model::secret_user::SecretUser;
use crate::model::{Kind, Ref};
use crate::trash::permissions::{self, may};
use crate::trash::{Error, Trash};

const ROLE_HINT: &str = "the ClusterRole holdfast-restore-secrets has what restoring a Secret needs";

pub struct SecretPlan {
    pub kept: KeptSecret,
    pub target: Ref,
    old: Secret,
    live: Option<Secret>,
    /// The pods that may have read data which this replaces.
    pub readers: Vec<Ref>,
}

impl SecretPlan {
    /// Reads the copy and what has the name now, and writes nothing.
    pub async fn new(copies: Copies<'_>, kept: KeptSecret, target: Ref) -> Result<Self, Error> {
        let cluster = copies.cluster;
        let needed = ["get", "create", "patch", "delete"].map(|verb| may(verb, Kind::Secret, ""));
        for namespace in [copies.home, &target.namespace] {
            permissions::check(cluster, namespace, &needed, ROLE_HINT).await?;
        }
        let old = cluster.get(&kept.copy).await?.ok_or_else(|| format!("the copy of {target} has gone"))?;
        let mut plan = Self { live: cluster.get(&target).await?, kept, target, old, readers: Vec::new() };
        if plan.replaces() {
            let reader =
                |pod: SecretUser| pod.secrets().contains(&*plan.target.name).then(|| pod.metadata.to_ref(Kind::Pod));
            let pods = Query::new(Kind::Pod, &plan.target.namespace).fields(UNFINISHED);
            plan.readers = if_allowed(cluster.list(&pods, reader).await)?.unwrap_or_default();
        }
        Ok(plan)
    }

    pub fn exists(&self) -> bool {
        self.live.is_some()
    }

    pub fn replaces(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.data != self.old.data)
    }

    /// Whether the Secret was never deleted, and someone has changed it since.
    pub fn undoes_an_edit(&self) -> bool {
        self.replaces() && self.live.as_ref().is_some_and(|live| live.metadata.uid == self.kept.record.uid)
    }

    pub fn has_the_data_of(&self, other: &Self) -> bool {
        self.old.data == other.old.data
    }

    pub fn describe(&self) -> String {
        let what = format!("{} in {}", self.target, self.target.namespace);
        match &self.live {
            None => format!("create {what} from its copy"),
            Some(_) if self.replaces() => {
                format!("give {what}, which was generated again, its old data back, and keep a copy of the newer")
            }
            Some(_) => format!("leave {what} alone, as it has the same data, and drop its copy"),
        }
    }

    /// The copy stays until it expires, since an install may generate the Secret once more.
    pub async fn carry_out(&self, trash: Trash<'_>, copies: Copies<'_>) -> Result<(), Error> {
        let (cluster, SecretRecord { r#type, immutable, labels, annotations, .. }) =
            (copies.cluster, &self.kept.record);
        let (mut labels, mut annotations) = (labels.clone(), annotations.clone());
        untrack(&mut labels, &mut annotations, &self.kept.record.kept_by);
        let mut metadata = json!({"name": self.target.name, "labels": labels, "annotations": annotations});
        if let Some(release_namespace) = metadata["annotations"].get_mut("meta.helm.sh/release-namespace") {
            *release_namespace = json!(self.target.namespace);
        }
        if let Some(live) = &self.live {
            if !self.replaces() {
                return Ok(copies.remove(&self.kept).await?);
            }
            let newer = record_of(live, Default::default(), trash.user, trash.config, cluster.now());
            copies.write(live, &SecretRecord { displaced: true, ..newer.clone() }, None).await?;
            if !live.immutable && live.r#type == *r#type {
                let dropped = live.data.keys().map(|key| (key.clone(), Value::Null));
                let data: Value =
                    dropped.chain(self.old.data.iter().map(|(key, value)| (key.clone(), json!(value)))).collect();
                return Ok(cluster.disown(&self.target, json!({"data": data})).await?);
            }
            // It stays with whoever manages it now.
            (metadata["labels"], metadata["annotations"]) = (json!(newer.labels), json!(newer.annotations));
            cluster.delete(&self.target, &live.metadata.uid, false).await?;
        }
        let secret = json!({"metadata": metadata, "type": r#type, "immutable": immutable, "data": self.old.data});
        cluster.create(Kind::Secret, &self.target.namespace, secret).await?;
        Ok(cluster.disown(&self.target, json!({})).await?)
    }
}
