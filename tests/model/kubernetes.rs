//! What Kubernetes' controllers, a provisioner and a kubelet do next. Each acts on what it has read, a moment later.

use std::time::Duration;

use holdfast_support::manifests::{controlled_by, pinned_to, with};
use holdfast_support::{Value, items, json, text};
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use crate::admission::{Verb, Write};
use crate::history::Shape;
use crate::store::{NAMESPACE, Store, claims_of, is_terminating, name, phase, stored, uid};
use crate::world::World;

pub const BINDER: &str = "system:serviceaccount:kube-system:persistent-volume-binder";
pub const PROVISIONER: &str = "system:serviceaccount:kube-system:provisioner";
pub const SETS: &str = "system:serviceaccount:kube-system:statefulset-controller";
const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
const NAMESPACES: &str = "system:serviceaccount:kube-system:namespace-controller";
const KUBELET: &str = "system:kube-scheduler";

/// The label that ties the database's disks to the one node.
pub const DRIVERS_LABEL: &str = "topology.topolvm.io/node";

type Controller = fn(&Store, Timestamp) -> Vec<Write>;

impl World {
    pub fn start_kubernetes(&self) {
        let controllers: [(Controller, u64); 4] = [(storage, 20), (workloads, 30), (collector, 50), (kubelet, 700)];
        for (controller, lag) in controllers {
            let (world, mut changed) = (self.clone(), self.changed.subscribe());
            tokio::spawn(async move {
                loop {
                    changed.mark_unchanged();
                    let writes = controller(&world.lock().store, world.now());
                    let retry = Duration::from_secs(if writes.is_empty() { 86_400 } else { 2 });
                    for write in writes {
                        sleep(Duration::from_millis(5)).await;
                        world.write(write).await;
                    }
                    timeout(retry, changed.changed()).await.ok();
                    sleep(Duration::from_millis(lag)).await;
                }
            });
        }
    }
}

/// A patch that fails if the object has changed.
fn update(user: &str, kind: &str, object: &Value, patch: Value) -> Write {
    let guard = json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}});
    Write::new(user, Verb::PatchStatus, &format!("{kind}/{}", name(object)), with(patch, guard))
}

fn delete(user: &str, kind: &str, object: &Value) -> Write {
    Write::new(user, Verb::Delete, &format!("{kind}/{}", name(object)), json!({"preconditions": {"uid": uid(object)}}))
}

/// Takes Kubernetes' own finalizer off a terminating object.
fn let_go(kind: &str, object: &Value) -> Option<Write> {
    let all = items(&object["metadata"]["finalizers"]);
    let others: Vec<&Value> = all.iter().filter(|finalizer| !text(finalizer).starts_with("kubernetes")).collect();
    let patch = json!({"metadata": {"finalizers": others}});
    (is_terminating(object) && others.len() < all.len()).then(|| update(BINDER, kind, object, patch))
}

fn storage(store: &Store, now: Timestamp) -> Vec<Write> {
    let of_claims = store.all("pvc").filter_map(|claim| sync_claim(store, claim));
    of_claims.chain(store.all("pv").filter_map(|volume| sync_volume(store, volume, now))).collect()
}

fn sync_claim(store: &Store, claim: &Value) -> Option<Write> {
    let is_held = |pod: &Value| pod["spec"]["nodeName"].is_string() && claims_of(pod).any(|it| it == name(claim));
    if is_terminating(claim) {
        return let_go("pvc", claim).filter(|_| !store.all("pod").any(is_held));
    }
    let is_for_claim = |volume: &&Value| {
        let to = &volume["spec"]["claimRef"];
        to["name"] == name(claim) && (to["uid"].is_null() || to["uid"] == "" || to["uid"] == uid(claim))
    };
    let volume = match claim["spec"]["volumeName"].as_str().filter(|name| !name.is_empty()) {
        Some(_) => store.volume_of(claim).filter(is_for_claim),
        None => match store.all("pv").filter(is_for_claim).min_by_key(|it| it["spec"]["claimRef"]["uid"] != uid(claim))
        {
            None => return Some(provision(claim)),
            found => found,
        },
    };
    let Some(volume) =
        volume.filter(|volume| phase(claim) == "Pending" || volume["spec"]["claimRef"]["uid"] == uid(claim))
    else {
        return (phase(claim) == "Bound").then(|| update(BINDER, "pvc", claim, json!({"status": {"phase": "Lost"}})));
    };
    if volume["spec"]["claimRef"]["uid"] != uid(claim) {
        return Some(update(BINDER, "pv", volume, json!({"spec": {"claimRef": {"uid": uid(claim)}}})));
    }
    let by_controller = claim["spec"]["volumeName"].is_null().then_some("yes");
    let bound = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": by_controller}},
        "spec": {"volumeName": name(volume)}, "status": {"phase": "Bound"},
    });
    (phase(claim) != "Bound" && phase(volume) == "Bound").then(|| update(BINDER, "pvc", claim, bound))
}

fn provision(claim: &Value) -> Write {
    let (volume, spec) = (format!("pvc-{}", uid(claim)), &claim["spec"]);
    let mut spec = json!({
        "capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"],
        "storageClassName": spec["storageClassName"], "persistentVolumeReclaimPolicy": "Delete",
        "csi": {"driver": "model", "volumeHandle": volume},
        "claimRef": {"namespace": NAMESPACE, "name": name(claim), "uid": uid(claim)},
    });
    if Shape::of_claim(name(claim)) == Shape::Database {
        spec["nodeAffinity"] = pinned_to(DRIVERS_LABEL, "node");
    }
    Write::new(PROVISIONER, Verb::Create, &format!("pv/{volume}"), json!({"spec": spec}))
}

fn sync_volume(store: &Store, volume: &Value, now: Timestamp) -> Option<Write> {
    let (to, destroys) = (&volume["spec"]["claimRef"], volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete");
    let claim = store.claim(to["name"].as_str().unwrap_or_default()).filter(|claim| to["uid"] == uid(claim));
    let is_own = |claim: &Value| claim["spec"]["volumeName"].as_str().is_none_or(|it| it == name(volume));
    let is_held_by_backstop =
        destroys && phase(volume) == "Bound" && volume["metadata"]["labels"]["holdfast.dev/covered"] == "true";
    let wanted = match to["uid"].as_str() {
        None | Some("") => "Available",
        _ if claim.is_some_and(is_own) || is_held_by_backstop => "Bound",
        _ => "Released",
    };
    if phase(volume) != wanted {
        let status = json!({"phase": wanted, "lastPhaseTransitionTime": stored(now)});
        return Some(update(BINDER, "pv", volume, json!({"status": status})));
    }
    let gone = json!({"deletionTimestamp": stored(now), "deletionGracePeriodSeconds": 0, "finalizers": []});
    match wanted {
        "Released" if destroys => Some(update(PROVISIONER, "pv", volume, json!({"metadata": gone}))),
        "Bound" => None,
        _ => let_go("pv", volume),
    }
}

fn pod_of(workload: &Value, pod: &str, claims: &[String]) -> Write {
    let mut manifest = with(workload["spec"]["template"].clone(), controlled_by(workload));
    if !claims.is_empty() {
        manifest["spec"]["volumes"] =
            claims.iter().map(|it| json!({"persistentVolumeClaim": {"claimName": it}})).collect();
    }
    Write::new(SETS, Verb::Create, &format!("pod/{pod}"), manifest)
}

fn workloads(store: &Store, _: Timestamp) -> Vec<Write> {
    let lacks_pod = |deployment: &&Value| store.get(&format!("pod/{}", name(deployment))).is_none();
    let pods = store.all("deploy").filter(lacks_pod).map(|deployment| pod_of(deployment, name(deployment), &[]));
    pods.chain(store.all("sts").flat_map(|set| sync_set(store, set))).collect()
}

/// Makes the first replica that does not run yet, and removes those that have been scaled away.
fn sync_set(store: &Store, set: &Value) -> Vec<Write> {
    let (spec, mut writes) = (&set["spec"], Vec::new());
    let owners = (spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete").then(|| controlled_by(set));
    let replicas = spec["replicas"].as_u64().unwrap();
    for ordinal in 0..replicas {
        let (pod, mut names) = (format!("{}-{ordinal}", name(set)), Vec::new());
        let live = store.get(&format!("pod/{pod}"));
        for template in items(&spec["volumeClaimTemplates"]) {
            let claim = format!("{}-{pod}", name(template));
            let labels = json!({"metadata": {"labels": spec["selector"]["matchLabels"]}});
            let manifest = with(with(template.clone(), labels), owners.clone().unwrap_or(json!({})));
            match (store.claim(&claim), &owners) {
                (None, _) if live.is_none_or(|pod| phase(pod) == "Pending") => {
                    writes.push(Write::new(SETS, Verb::Create, &format!("pvc/{claim}"), manifest));
                }
                (Some(claim), Some(owners)) if items(&claim["metadata"]["ownerReferences"]).is_empty() => {
                    writes.push(update(SETS, "pvc", claim, owners.clone()));
                }
                _ => {}
            }
            names.push(claim);
        }
        let has_claims = names.iter().all(|claim| store.claim(claim).is_some_and(|it| !is_terminating(it)));
        writes.extend((live.is_none() && has_claims).then(|| pod_of(set, &pod, &names)));
        if live.is_none_or(|pod| phase(pod) != "Running") {
            break;
        }
    }
    let surplus = store.get(&format!("pod/{}-{replicas}", name(set))).filter(|pod| !is_terminating(pod));
    writes.into_iter().chain(surplus.map(|pod| delete(SETS, "pod", pod))).collect()
}

/// Deletes what has lost its owners or its namespace.
fn collector(store: &Store, _: Timestamp) -> Vec<Write> {
    let namespace = store.get(&format!("ns/{NAMESPACE}")).filter(|found| is_terminating(found));
    let is_gone = |owner: &Value| store.objects.values().all(|object| owner["uid"] != uid(object));
    let mut contents = store.objects.iter().filter(|(key, _)| key.namespace == NAMESPACE).peekable();
    if contents.peek().is_none() {
        return Vec::from_iter(namespace.and_then(|namespace| let_go("ns", namespace)));
    }
    let doomed = contents.filter(|(_, object)| !is_terminating(object)).filter_map(|(key, object)| {
        let owners = items(&object["metadata"]["ownerReferences"]);
        let user =
            namespace.map(|_| NAMESPACES).or((!owners.is_empty() && owners.iter().all(is_gone)).then_some(COLLECTOR))?;
        Some(Write { key: key.clone(), ..delete(user, "pod", object) })
    });
    doomed.collect()
}

fn kubelet(store: &Store, _: Timestamp) -> Vec<Write> {
    let is_usable = |claim: &str| store.claim(claim).is_some_and(|it| phase(it) == "Bound" && !is_terminating(it));
    let has_secret = |source: &Value| store.get(&format!("secret/{}", text(&source["secretRef"]["name"]))).is_some();
    let next = |pod: &Value| {
        if is_terminating(pod) {
            let stop = Write {
                body: json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid(pod)}}),
                ..delete(KUBELET, "pod", pod)
            };
            return (pod["metadata"]["deletionGracePeriodSeconds"] != 0).then_some(stop);
        }
        let can_start =
            claims_of(pod).all(is_usable) && items(&pod["spec"]["containers"][0]["envFrom"]).iter().all(has_secret);
        let running = json!({"spec": {"nodeName": "node"}, "status": {"phase": "Running"}});
        (phase(pod) == "Pending" && can_start).then(|| update(KUBELET, "pod", pod, running))
    };
    store.all("pod").filter_map(next).collect()
}
