//! A stand-in for CSI's external-provisioner, which behaves as version 6.3 does. A disk is a folder.
//!
//! | the volume | the provisioner |
//! |---|---|
//! | is made | gives it its finalizer |
//! | is set to `Retain` | removes the finalizer, even if the volume is terminating |
//! | is set back to `Delete` | adds it again only if the volume is Bound and not terminating |
//! | is Released and `Delete` | deletes the disk, then the object, then the finalizer |
//! | is terminating with no finalizer | leaves the disk for ever |
//! | is still being made | finishes after the claim's deletion; orphans the disk if the claim binds or loses its node |

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::api::Api;
use crate::stand_in::{STUCK, persist};
use crate::{items, manifests, resizer, text};

pub const NAME: &str = "stand-in.test";
pub const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
pub const CLONE_SOURCE: &str = "provisioner.storage.kubernetes.io/cloning-protection";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub struct Provisioner {
    pub(crate) api: Api,
    disks: PathBuf,
    /// A real kubelet has no CSI driver here, so it gets `hostPath` volumes.
    uses_host_paths: bool,
    /// By paused namespace: the claims whose disks have been begun, by UID.
    paused: Mutex<HashMap<String, HashMap<String, Value>>>,
}

fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn has_finalizer(object: &Value, finalizer: &str) -> bool {
    items(&object["metadata"]["finalizers"]).iter().any(|held| held == finalizer)
}

fn volume_name(claim: &Value) -> String {
    format!("pvc-{}", text(&claim["metadata"]["uid"]))
}

impl Provisioner {
    pub(crate) fn new(admin: &Api, disks: PathBuf, uses_host_paths: bool) -> Self {
        let api = admin.as_user("system:serviceaccount:storage:provisioner", &[]);
        Self { api, disks, uses_host_paths, paused: Mutex::default() }
    }

    pub(crate) fn create_classes(&self, admin: &Api) {
        for (name, binding, policy) in [
            ("standard", "WaitForFirstConsumer", "Delete"),
            ("local", "WaitForFirstConsumer", "Delete"),
            ("immediate", "Immediate", "Delete"),
            ("pool", "Immediate", "Delete"),
            (resizer::GROWING, "Immediate", "Delete"),
            (resizer::OFFLINE, "Immediate", "Delete"),
            ("retained", "Immediate", "Retain"),
        ] {
            admin.apply(&json!({
                "kind": "StorageClass", "metadata": {"name": name}, "provisioner": NAME,
                "volumeBindingMode": binding, "reclaimPolicy": policy, "allowVolumeExpansion": true,
            }));
        }
    }

    /// For one namespace's claims: it begins new disks and finishes none, and leaves their volumes alone.
    pub fn pause(&self, namespace: &str) {
        self.paused.lock().unwrap().entry(namespace.into()).or_default();
    }

    pub fn resume(&self, namespace: &str) {
        let begun = self.paused.lock().unwrap().remove(namespace).unwrap_or_default();
        for claim in begun.values() {
            let now = self.api.within(namespace).find(&format!("pvc/{}", text(&claim["metadata"]["name"])));
            let is_abandoned = now.is_some_and(|now| {
                let node = |claim: &Value| claim["metadata"]["annotations"][SELECTED_NODE].clone();
                now["metadata"]["uid"] == claim["metadata"]["uid"]
                    && (!now["spec"]["volumeName"].is_null() || node(&now) != node(claim))
            });
            if !is_abandoned {
                self.create_volume(claim);
            }
        }
        let volumes = self.api.list("pv");
        volumes
            .iter()
            .filter(|volume| volume["spec"]["claimRef"]["namespace"] == namespace)
            .for_each(|volume| self.on_volume(volume));
    }

    /// The disks that no volume points to.
    pub fn orphans(&self) -> Vec<String> {
        let disks: Vec<String> = std::fs::read_dir(&self.disks)
            .unwrap()
            .map(|disk| disk.unwrap().file_name().into_string().unwrap())
            .collect();
        let known: Vec<PathBuf> = self.api.list("pv").iter().map(|volume| self.disk_of(volume)).collect();
        disks
            .into_iter()
            .filter(|disk| !known.contains(&self.disks.join(disk)) && self.disks.join(disk).exists())
            .collect()
    }

    fn disk_of(&self, volume: &Value) -> PathBuf {
        let handle = volume["spec"]["csi"]["volumeHandle"].as_str();
        self.disks.join(handle.map_or_else(|| text(&volume["metadata"]["name"]), String::from))
    }

    pub(crate) fn on_claim(&self, claim: &Value) {
        let (meta, spec) = (&claim["metadata"], &claim["spec"]);
        let api = self.api.within(&text(&meta["namespace"]));
        if is_terminating(claim) && has_finalizer(claim, CLONE_SOURCE) {
            let is_pending_clone = |other: &Value| {
                other["spec"]["dataSource"]["name"] == meta["name"] && other["status"]["phase"] != "Bound"
            };
            if !api.list("pvc").iter().any(is_pending_clone) {
                set_finalizer(&api, "pvc", claim, CLONE_SOURCE, false);
            }
        }
        let is_asked = meta["annotations"]["volume.kubernetes.io/storage-provisioner"] == NAME;
        if !is_asked || !spec["volumeName"].is_null() || is_terminating(claim) {
            return;
        }
        if matches!(text(&spec["storageClassName"]).as_str(), "standard" | "local") {
            let node = text(&meta["annotations"][SELECTED_NODE]);
            let found = persist(|| api.call("GET", &format!("node/{node}"), &Value::Null));
            if node.is_empty() || !found.is_ok() || !found.body["metadata"]["annotations"][STUCK].is_null() {
                return;
            }
        }
        std::fs::create_dir_all(self.disks.join(volume_name(claim))).ok();
        let mut paused = self.paused.lock().unwrap();
        if let Some(begun) = paused.get_mut(&api.namespace) {
            begun.insert(text(&meta["uid"]), claim.clone());
            return;
        }
        drop(paused);
        self.create_volume(claim);
    }

    fn create_volume(&self, claim: &Value) {
        let (meta, spec, name) = (&claim["metadata"], &claim["spec"], volume_name(claim));
        let class = text(&spec["storageClassName"]);
        let mut volume = manifests::volume(&name, &class, &text(&spec["resources"]["requests"]["storage"]));
        volume["metadata"]["annotations"] = json!({
            "pv.kubernetes.io/provisioned-by": NAME,
            "volume.kubernetes.io/provisioner-deletion-secret-name": "",
            "volume.kubernetes.io/provisioner-deletion-secret-namespace": "",
        });
        volume["metadata"]["finalizers"] = if class == "retained" { json!([]) } else { json!([FINALIZER]) };
        volume["spec"]["hostPath"] = json!(self.uses_host_paths.then(|| json!({"path": self.disks.join(&name)})));
        volume["spec"]["csi"] = json!((!self.uses_host_paths).then(|| json!({"driver": NAME, "volumeHandle": name})));
        volume["spec"]["accessModes"] = spec["accessModes"].clone();
        volume["spec"]["persistentVolumeReclaimPolicy"] = json!(if class == "retained" { "Retain" } else { "Delete" });
        volume["spec"]["claimRef"] = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": meta["namespace"], "name": meta["name"], "uid": meta["uid"]});
        if class == "local" {
            volume["spec"]["nodeAffinity"] =
                manifests::pinned_to("kubernetes.io/hostname", &text(&meta["annotations"][SELECTED_NODE]));
        }
        persist(|| self.api.create(&volume));
    }

    /// Acts on the event alone, without a second look: the least forgiving that a provisioner can be.
    pub(crate) fn on_volume(&self, volume: &Value) {
        let is_paused = self.paused.lock().unwrap().contains_key(&text(&volume["spec"]["claimRef"]["namespace"]));
        if is_paused || volume["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"] != NAME {
            return;
        }
        let (object, has_own) = (format!("pv/{}", text(&volume["metadata"]["name"])), has_finalizer(volume, FINALIZER));
        match (volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete", text(&volume["status"]["phase"]).as_str()) {
            (false, _) if has_own => set_finalizer(&self.api, "pv", volume, FINALIZER, false),
            (true, "Bound") if !has_own && !is_terminating(volume) => {
                set_finalizer(&self.api, "pv", volume, FINALIZER, true)
            }
            (true, "Released") if has_own || !is_terminating(volume) => {
                std::fs::remove_dir_all(self.disk_of(volume)).ok();
                let deleted = persist(|| self.api.delete(&object));
                if has_finalizer(&deleted.body, FINALIZER) {
                    set_finalizer(&self.api, "pv", &deleted.body, FINALIZER, false);
                }
            }
            _ => {}
        }
    }
}

/// After a conflict, the change that caused it brings the object here again.
fn set_finalizer(api: &Api, kind: &str, object: &Value, finalizer: &str, is_wanted: bool) {
    let meta = &object["metadata"];
    let mut finalizers: Vec<Value> =
        items(&meta["finalizers"]).iter().filter(|held| *held != finalizer).cloned().collect();
    finalizers.extend(is_wanted.then(|| json!(finalizer)));
    let patch = json!({"metadata": {"resourceVersion": meta["resourceVersion"], "finalizers": finalizers}});
    persist(|| api.patch(&format!("{kind}/{}", text(&meta["name"])), patch.clone()));
}
