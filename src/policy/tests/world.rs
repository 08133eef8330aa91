//! One StatefulSet on local disks, and what Kubernetes' controllers do to it, one step at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, from_value, json};

use crate::model::{Config, Decision, Kind, Ref, User, Workload, keys};
use crate::policy::{Change, Facts, Missing, Need, Object, Request, Users, Verdict};

pub const NAMESPACE: &str = "shop";
pub const NOW: Timestamp = Timestamp::UNIX_EPOCH;

#[derive(Clone, Default)]
pub struct Claim {
    pub volume: u32,
    pub is_terminating: bool,
    pub is_approved: bool,
    pub is_protected: bool,
}

#[derive(Clone)]
pub struct Pod {
    pub claim: u32,
    /// The incarnation of the set that owns it.
    pub owner: Option<u32>,
    pub is_terminating: bool,
}

/// Pods and claims are keyed by ordinal. Volume `n` is on node `n`.
#[derive(Default)]
pub struct World {
    /// The set's incarnation and replicas.
    pub set: Option<(u32, u32)>,
    pub pods: BTreeMap<u32, Pod>,
    pub claims: BTreeMap<u32, Claim>,
    /// With the ordinal of the claim that each was made for.
    pub volumes: BTreeMap<u32, u32>,
    pub dead_nodes: BTreeSet<u32>,
    serial: u32,
}

pub fn claim(ordinal: u32) -> Ref {
    Kind::Claim.named(NAMESPACE, &format!("data-db-{ordinal}"))
}

pub fn volume(id: u32) -> Ref {
    Kind::Volume.global(&format!("pv-{id}"))
}

fn number(name: &str) -> u32 {
    name.rsplit('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(u32::MAX)
}

impl World {
    pub fn new(replicas: u32) -> Self {
        let mut world = Self::default();
        world.scale(replicas);
        world
    }

    /// Makes the set again if it was deleted.
    pub fn scale(&mut self, replicas: u32) {
        self.serial += 1;
        self.set = Some((self.set.map_or(self.serial, |(incarnation, _)| incarnation), replicas));
    }

    pub fn delete_set(&mut self, orphan: bool) {
        let owner = self.set.take().map(|(incarnation, _)| incarnation);
        self.pods.values_mut().filter(|pod| orphan && pod.owner == owner).for_each(|pod| pod.owner = None);
    }

    /// Whatever the controllers would do next about one ordinal. False if nothing.
    pub fn step(&mut self, ordinal: u32) -> bool {
        let wanted_by = self.set.filter(|(_, replicas)| ordinal < *replicas).map(|(incarnation, _)| incarnation);
        match (self.pods.get(&ordinal), self.claims.get(&ordinal), wanted_by) {
            (Some(pod), ..) if pod.is_terminating => drop(self.pods.remove(&ordinal)),
            (Some(pod), ..) if pod.owner.is_some() && pod.owner != wanted_by => {
                self.pods.insert(ordinal, Pod { is_terminating: true, ..*pod });
            }
            (None, Some(claim), _) if claim.is_terminating => {
                self.volumes.remove(&claim.volume);
                self.claims.remove(&ordinal);
            }
            (None, None, Some(_)) => {
                self.serial += 1;
                self.volumes.insert(self.serial, ordinal);
                self.claims.insert(ordinal, Claim { volume: self.serial, ..Claim::default() });
            }
            (None, Some(_), Some(_)) if self.admits_pod(ordinal) => {
                self.pods.insert(ordinal, Pod { claim: ordinal, owner: wanted_by, is_terminating: false });
            }
            _ => return false,
        }
        true
    }

    pub fn settle(&mut self) {
        for ordinal in 0..self.set.map_or(0, |(_, replicas)| replicas).max(8) {
            while self.step(ordinal) {}
        }
    }

    pub fn admits_pod(&self, ordinal: u32) -> bool {
        let change = Change::CreatePod { claims: vec![claim(ordinal).name] };
        self.judge(&Kind::Pod.named(NAMESPACE, "new"), change).decision() != Decision::Deny
    }

    pub fn judge_deletion(&self, subject: &Ref) -> Verdict {
        self.judge(subject, Change::Delete { orphan: None })
    }

    pub fn judge_strip(&self, subject: &Ref) -> Verdict {
        self.judge(subject, Change::Update { strips_finalizer: true, reclaim: None })
    }

    fn judge(&self, subject: &Ref, change: Change) -> Verdict {
        let uid = self.object(subject).map(|object| object.meta().uid.to_owned()).unwrap_or_default();
        let request = Request { change, ..Request::deletion(subject.clone(), &uid, User::default()) };
        let mut facts = Facts::default();
        loop {
            match super::judge_with_disks(&request, &facts, &Config::default(), NOW) {
                Ok(verdict) => return verdict,
                Err(Missing::Reads(needs)) => {
                    needs.into_iter().for_each(|need| facts.learn(need.clone(), self.read(need)))
                }
                Err(Missing::Unreadable) => unreachable!(),
            }
        }
    }

    fn read(&self, need: Need) -> Vec<Object> {
        let pod = |ordinal: &u32| Kind::Pod.named(NAMESPACE, &format!("db-{ordinal}"));
        let objects = match need {
            Need::Object(object) | Need::Again(object) => vec![object],
            Need::Users(Users::Pods | Users::UnfinishedPods, _) => self.pods.keys().map(pod).collect(),
            Need::Users(..) | Need::Permission(_) | Need::Kept(_) | Need::VolumesOn(_) => Vec::new(),
            Need::Every(Kind::Claim, _) => self.claims.keys().copied().map(claim).collect(),
            Need::Every(Kind::Snapshot, _) => Vec::new(),
            Need::Every(..) => vec![Kind::StatefulSet.named(NAMESPACE, "db")],
            Need::NodeLabelled { value, .. } => vec![Kind::Node.global(&value)],
        };
        objects.iter().filter_map(|object| self.object(object)).collect()
    }

    fn object(&self, object: &Ref) -> Option<Object> {
        let n = number(&object.name);
        let meta = |uid: String, is_terminating: bool| json!({"name": object.name, "namespace": object.namespace, "uid": uid, "deletionTimestamp": is_terminating.then_some(NOW)});
        fn typed<T: serde::de::DeserializeOwned>(metadata: Value, spec: Value) -> Arc<T> {
            Arc::new(from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
        }
        Some(match object.kind {
            Kind::Namespace if object.name == NAMESPACE => Object::Partial(typed(meta("ns".into(), false), json!({}))),
            Kind::Node if !self.dead_nodes.contains(&n) => Object::Node(typed(meta("node".into(), false), json!({}))),
            Kind::StatefulSet => {
                let (incarnation, replicas) = self.set?;
                let spec = json!({"replicas": replicas, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
                let set: Arc<Workload> = typed(meta(format!("set-{incarnation}"), false), spec);
                Object::Workload(Arc::new(Arc::unwrap_or_clone(set).of_kind(Kind::StatefulSet)))
            }
            Kind::Pod => {
                let pod = self.pods.get(&n)?;
                let mut metadata = meta(format!("pod-{n}"), pod.is_terminating);
                let owner = |set| json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": format!("set-{set}"), "controller": true});
                metadata["ownerReferences"] = pod.owner.into_iter().map(owner).collect();
                let node = format!("node-{}", self.claims.get(&pod.claim)?.volume);
                Object::Pod(typed(
                    metadata,
                    json!({"nodeName": node, "volumes": [{"persistentVolumeClaim": {"claimName": claim(pod.claim).name}}]}),
                ))
            }
            Kind::Claim => {
                let claim = self.claims.get(&n)?;
                let uid = format!("claim-{}", claim.volume);
                let mut metadata = meta(uid.clone(), claim.is_terminating);
                metadata["labels"] = json!({keys::PROTECT: claim.is_protected.to_string()});
                if claim.is_approved {
                    metadata["annotations"] =
                        json!({keys::APPROVE: uid, keys::APPROVED_BY: "user", keys::APPROVED_AT: NOW});
                }
                Object::Claim(typed(metadata, json!({"volumeName": volume(claim.volume).name})))
            }
            Kind::Volume => {
                let pin = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [format!("node-{n}")]});
                let spec = json!({
                    "capacity": {"storage": "10Gi"}, "persistentVolumeReclaimPolicy": "Delete",
                    "claimRef": {"namespace": NAMESPACE, "name": claim(*self.volumes.get(&n)?).name, "uid": format!("claim-{n}")},
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [pin]}]}},
                });
                Object::Volume(typed(meta(format!("volume-{n}"), false), spec))
            }
            _ => return None,
        })
    }
}
