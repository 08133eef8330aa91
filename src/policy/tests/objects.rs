//! A cluster as a list of manifests, which answers the policy's reads.

use std::sync::{Arc, LazyLock};

use holdfast_support::manifests::{claim, controlled_by, node, pod, statefulset, volume, with};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, from_value, json};

use crate::model::record::SavedClaim;
use crate::model::{Claim, Config, Entry, Kind, Record, Ref, User, Volume, Workload, keys};
use crate::policy::{Change, Facts, Known, Missing, Need, Object, Request, Users, Verdict};

/// A day after the epoch, when the volume of [`Objects::database`] is an hour old.
pub const NOW: Timestamp = Timestamp::constant(86_400, 0);
pub const CLAIM: &str = "pvc/data-db-0";
pub const VOLUME: &str = "pv/disk";
pub const POD: &str = "pod/db-0";
pub const SET: &str = "statefulset/db";
pub const NAMESPACE: &str = "namespace/shop";

static KINDS: LazyLock<&[Kind]> = LazyLock::new(|| Kind::known_with(&[]));

/// Each object is named as kubectl would, and that name is its UID too.
#[derive(Clone, Default)]
pub struct Objects(Vec<(Ref, Value)>);

pub fn object(short: &str) -> Ref {
    let (word, name) = short.split_once('/').unwrap();
    let others =
        [Kind::Claim, Kind::Volume, Kind::Node, Kind::Namespace, Kind::Snapshot, Kind::Attachment, Kind::StorageClass];
    let kind = Kind::OWNERS
        .into_iter()
        .chain(others)
        .chain(KINDS.iter().copied())
        .find(|kind| kind.kubectl() == word)
        .unwrap();
    kind.global(name).within("shop")
}

pub fn config(yaml: &str) -> Config {
    Config::parse(yaml.as_bytes()).unwrap()
}

pub fn seconds(after_now: i64) -> Timestamp {
    Timestamp::from_second(NOW.as_second() + after_now).unwrap()
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}

impl Objects {
    /// StatefulSet `db` with one running replica on a bound claim.
    pub fn database() -> Self {
        let objects =
            Self::default().add(NAMESPACE, json!({})).add("node/a", node("a")).add(SET, statefulset("db", 1, "fast"));
        let running = json!({"spec": {"nodeName": "a"}, "status": {"phase": "Running"}});
        let claim_ref = json!({"namespace": "shop", "name": "data-db-0", "uid": CLAIM});
        let spec = json!({"claimRef": claim_ref, "persistentVolumeReclaimPolicy": "Delete"});
        let bound =
            json!({"metadata": {"creationTimestamp": seconds(-3600)}, "spec": spec, "status": {"phase": "Bound"}});
        objects
            .add(POD, with(pod("", &["data-db-0"]), running))
            .owned_by(POD, SET)
            .add(CLAIM, with(claim("", "fast"), json!({"spec": {"volumeName": "disk"}, "status": {"phase": "Bound"}})))
            .add(VOLUME, with(volume("disk", "fast", "1Gi"), bound))
    }

    /// The same claim, with nothing that uses it.
    pub fn unused_claim() -> Self {
        Self::database().remove(SET).remove(POD)
    }

    pub fn add(mut self, short: &str, manifest: Value) -> Self {
        let object = object(short);
        let metadata = json!({"metadata": {"name": object.name, "namespace": object.namespace, "uid": short}});
        self.0.push((object, with(manifest, metadata)));
        self
    }

    pub fn has(&self, short: &str) -> bool {
        self.0.iter().any(|(found, _)| *found == object(short))
    }

    pub fn remove(mut self, short: &str) -> Self {
        self.0.retain(|(found, _)| *found != object(short));
        self
    }

    pub fn patch(mut self, short: &str, patch: Value) -> Self {
        let (_, manifest) = self.0.iter_mut().find(|(found, _)| *found == object(short)).unwrap();
        *manifest = with(manifest.take(), patch);
        drop_nulls(manifest);
        self
    }

    pub fn spec(self, short: &str, spec: Value) -> Self {
        self.patch(short, json!({"spec": spec}))
    }

    pub fn phase(self, short: &str, phase: &str) -> Self {
        self.patch(short, json!({"status": {"phase": phase}}))
    }

    /// Sets `holdfast.dev/<key>`.
    pub fn label(self, short: &str, key: &str, value: &str) -> Self {
        self.patch(short, json!({"metadata": {"labels": {format!("{}{key}", keys::PREFIX): value}}}))
    }

    pub fn annotate(self, short: &str, annotations: Value) -> Self {
        self.patch(short, json!({"metadata": {"annotations": annotations}}))
    }

    pub fn approve(self, short: &str) -> Self {
        self.annotate(short, json!({keys::APPROVE: short, keys::APPROVED_BY: "developer", keys::APPROVED_AT: NOW}))
    }

    pub fn terminate(self, short: &str) -> Self {
        self.patch(short, json!({"metadata": {"deletionTimestamp": NOW}}))
    }

    pub fn owned_by(self, short: &str, owner: &str) -> Self {
        let (Ref { kind, name, .. }, uid) = (object(owner), owner);
        let api = kind.api();
        let version = if api.version.is_empty() { format!("{}/v1", api.group) } else { api.version.into() };
        self.patch(
            short,
            controlled_by(&json!({"apiVersion": version, "kind": api.kind, "metadata": {"name": name, "uid": uid}})),
        )
    }

    /// Gives the volume a record, made now for an hour and then adjusted.
    pub fn keep(self, adjust: impl FnOnce(&mut Record)) -> Self {
        let (volume, claim): (Volume, Claim) = (self.get(VOLUME), Self::database().get(CLAIM));
        let mut record = Record::new(&volume, SavedClaim::of(&claim), std::time::Duration::from_hours(1), NOW);
        adjust(&mut record);
        self.annotate(VOLUME, json!({keys::TRASH_RECORD: record.encode()}))
            .spec(VOLUME, json!({"persistentVolumeReclaimPolicy": "Retain"}))
    }

    /// Gives the volume a record with these stored flags.
    pub fn keep_with(self, flags: Value) -> Self {
        self.keep(|record| record.flags = from_value(flags).unwrap())
    }

    /// The claim has gone.
    pub fn release(self) -> Self {
        self.remove(CLAIM).phase(VOLUME, "Released")
    }

    pub fn get<T: serde::de::DeserializeOwned>(&self, short: &str) -> T {
        from_value(self.0.iter().find(|(found, _)| *found == object(short)).unwrap().1.clone()).unwrap()
    }

    pub fn answer<T>(&self, question: impl Fn(&Facts) -> Known<T>) -> T {
        self.answer_with_reads(question).0
    }

    /// Also returns every read that the answer took.
    pub fn answer_with_reads<T>(&self, question: impl Fn(&Facts) -> Known<T>) -> (T, Vec<Need>) {
        let (mut facts, mut reads) = (Facts::default(), Vec::new());
        facts.kinds = *KINDS;
        loop {
            match question(&facts) {
                Ok(answer) => return (answer, reads),
                Err(Missing::Reads(needs)) => {
                    for need in &needs {
                        facts.learn(need.clone(), self.read(need));
                    }
                    reads.extend(needs);
                }
                Err(Missing::Unreadable) => unreachable!(),
            }
        }
    }

    pub fn judge(&self, user: &str, subject: &str, change: Change, config: &Config) -> Verdict {
        let request = Request { change, ..Request::deletion(object(subject), subject, User::named(user)) };
        self.answer(|facts| super::judge_with_disks(&request, facts, config, NOW))
    }

    fn read(&self, need: &Need) -> Vec<Object> {
        if let Need::Kept(claim) = need {
            let volumes = self.0.iter().filter(|(found, _)| found.kind == Kind::Volume);
            let entries = volumes.filter_map(|(_, manifest)| Entry::of(&from_value(manifest.clone()).unwrap()));
            let own = entries.filter(|entry| entry.next_claim().as_ref() == Some(claim)).map(Entry::abridged);
            return own.sorted_by_key(|entry| entry.record.kept_at).rev().map(Arc::new).map(Object::Entry).collect();
        }
        let is_wanted = |(found, manifest): &&(Ref, Value)| match need {
            Need::Object(object) | Need::Again(object) => found == object,
            Need::Users(Users::Pods | Users::UnfinishedPods, _) => found.kind == Kind::Pod,
            Need::Users(Users::Custom(kind), _) => found.kind == *kind,
            // The service account `operator` operates every custom resource, and `admin` may do everything.
            Need::Permission(permission) => {
                let is_granted = match permission.user.name.rsplit(':').next() {
                    Some("operator") => matches!(permission.right, crate::model::user::Right::Update(..)),
                    name => name == Some("admin"),
                };
                is_granted && found.kind == Kind::Namespace
            }
            Need::Users(Users::Templates, claim) => {
                found.kind != Kind::Pod
                    && found.kind.custom().is_none()
                    && manifest["spec"].to_string().contains(&format!(r#""claimName":"{}""#, claim.name))
            }
            Need::Every(kind, _) => found.kind == *kind,
            Need::Kept(_) | Need::VolumesOn(_) => false,
            Need::NodeLabelled { key, value } => {
                found.kind == Kind::Node && manifest["metadata"]["labels"][key] == **value
            }
        };
        fn typed<T: serde::de::DeserializeOwned>(manifest: &Value) -> Arc<T> {
            Arc::new(from_value(manifest.clone()).unwrap())
        }
        let objects = self.0.iter().filter(is_wanted).map(|(found, manifest)| match found.kind {
            Kind::Node => Object::Node(typed(manifest)),
            Kind::Pod => Object::Pod(typed(manifest)),
            Kind::Claim => Object::Claim(typed(manifest)),
            Kind::Volume => Object::Volume(typed(manifest)),
            Kind::StorageClass => Object::Class(typed(manifest)),
            Kind::Snapshot => Object::Snapshot(typed(manifest)),
            Kind::Custom(kind) => Object::Workload(Arc::new(Workload::of_custom(kind, manifest))),
            kind if Kind::OWNERS.contains(&kind) => Object::Workload(Arc::new(
                from_value::<crate::model::workload::Workload>(manifest.clone()).unwrap().of_kind(kind),
            )),
            _ => Object::Partial(typed(manifest)),
        });
        objects.collect()
    }
}
