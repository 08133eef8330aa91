//! The part of a scan that reads the Events of whatever has waited for long. A healthy cluster's are never read.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Scan;
use crate::cluster::{Error, Query, if_allowed};
use crate::model::{Kind, RecordedEvent, Ref, Volume};
use crate::policy::hazards::remarks::Remarks;
use crate::policy::hazards::stuck;
use crate::policy::hazards::waits::{self, Wait};
use crate::policy::{Facts, each, if_readable};

impl Scan<'_> {
    /// Finds the volumes that do not go, and then every wait that no hazard explains.
    pub(super) async fn judge_waits(&mut self, mut found: Vec<Wait>, leaving: Vec<Volume>) -> Result<(), Error> {
        let (now, stopping) = (self.reader.cluster.now(), std::mem::take(&mut self.stopping_pods));
        let of_pod = |facts: &Facts, pod: &Ref| {
            Ok(if_readable(facts.pod(pod))?.flatten().and_then(|pod| Wait::of_pod(pod, now)))
        };
        let of_pods = self.reader.ask_if_allowed(|facts| each(stopping.iter().map(|pod| of_pod(facts, pod)))).await?;
        found.extend(of_pods.into_iter().flatten());

        let volumes = leaving.iter().filter(|volume| stuck::is_leaving(volume));
        let objects = found.iter().map(|wait| (wait.object.kind, &*wait.object.namespace, &*wait.uid));
        let objects = objects.chain(volumes.map(|volume| (Kind::Volume, "", &*volume.metadata.uid)));
        let remarks = self.remarks_on(objects.collect()).await?;
        self.stuck_volumes(&leaving, &remarks).await?;
        let none = Remarks::default();
        let remarked = found.iter().map(|wait| (wait, remarks.get(&wait.uid).unwrap_or(&none)));
        waits::add_to(&mut self.hazards, remarked, now);
        Ok(())
    }

    /// Reads the Events of these objects, each given by its kind, namespace and UID, with one list for each namespace.
    async fn remarks_on(&self, objects: Vec<(Kind, &str, &str)>) -> Result<HashMap<String, Remarks>, Error> {
        let mut by_uid: HashMap<String, Remarks> = HashMap::new();
        let homes = objects
            .into_iter()
            .into_group_map_by(|(_, namespace, _)| if namespace.is_empty() { "default" } else { namespace });
        for (namespace, objects) in homes {
            let selector = match (&objects[..], objects.iter().map(|(kind, ..)| kind).all_equal_value()) {
                ([(.., uid)], _) => format!("source!=holdfast,involvedObject.uid={uid}"),
                (_, Ok(kind)) => format!("source!=holdfast,involvedObject.kind={}", kind.api().kind),
                _ => "source!=holdfast".into(),
            };
            let wanted: HashSet<&str> = objects.iter().map(|(.., uid)| *uid).collect();
            let see = |event: RecordedEvent| {
                if wanted.contains(event.involved_object.uid.as_str()) {
                    by_uid.entry(event.involved_object.uid.clone()).or_default().see(&event);
                }
            };
            if_allowed(self.reader.cluster.for_each(&Query::new(Kind::Event, namespace).fields(selector), see).await)?;
        }
        Ok(by_uid)
    }
}
