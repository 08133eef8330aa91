//! The disk behind a volume: where it is, whether another volume points to it too, and which Secrets it needs.

use itertools::Itertools;

use super::affinity::NodeRef;
use super::backing::{Backing, CsiSource, clean};
use super::in_tree::{self, InTreeSource};
use super::volume::VolumeSpec;
use super::{Kind, Ref, Volume};

impl VolumeSpec {
    fn in_tree(&self) -> Option<(&'static str, &InTreeSource)> {
        [
            ("awsElasticBlockStore", &self.aws_elastic_block_store),
            ("azureDisk", &self.azure_disk),
            ("azureFile", &self.azure_file),
            ("cephfs", &self.cephfs),
            ("cinder", &self.cinder),
            ("fc", &self.fc),
            ("flexVolume", &self.flex_volume),
            ("flocker", &self.flocker),
            ("gcePersistentDisk", &self.gce_persistent_disk),
            ("glusterfs", &self.glusterfs),
            ("iscsi", &self.iscsi),
            ("photonPersistentDisk", &self.photon_persistent_disk),
            ("portworxVolume", &self.portworx_volume),
            ("quobyte", &self.quobyte),
            ("rbd", &self.rbd),
            ("scaleIO", &self.scale_io),
            ("storageos", &self.storageos),
            ("vsphereVolume", &self.vsphere_volume),
        ]
        .into_iter()
        .find_map(|(name, source)| Some((name, source.as_deref()?)))
    }
}

impl Volume {
    /// The disk's addresses, the provider's own first. A file share has more, since its handles differ for one folder.
    pub fn backings(&self) -> Vec<Backing> {
        let spec = &self.spec;
        let nfs = |server: &str, path: &str| Backing::Nfs { server: server.to_lowercase(), path: clean(path) };
        let mut backings = Vec::new();
        if let Some(csi) = &spec.csi {
            backings.push(Backing::Csi { driver: csi.driver.clone(), handle: csi.volume_handle.clone() });
            backings.extend(csi.share(&self.metadata.name));
            backings.extend(in_tree::of_csi(&csi.driver, &csi.volume_handle));
            let attribute = |name: &str| csi.volume_attributes.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            if let [Some((_, server)), Some((_, share)), Some((_, folder))] =
                ["server", "share", "subdir"].map(attribute)
            {
                backings.push(nfs(server, &format!("{share}/{folder}")));
            }
        }
        backings.extend(spec.in_tree().into_iter().flat_map(|(kind, source)| source.backings(kind)));
        backings.extend(spec.nfs.iter().map(|source| nfs(&source.server, &source.path)));
        backings.extend(spec.host_path.iter().chain(&spec.local).map(|source| Backing::Path(clean(&source.path))));
        backings
    }

    /// Whether destroying this volume's disk would destroy the other's. Equal paths are one disk unless the
    /// volumes are tied to different nodes.
    pub fn shares_disk_with(&self, other: &Self, node_keys: &[String]) -> bool {
        let are_apart = || {
            let [mine, theirs] = [self, other].map(|volume| volume.spec.node_affinity.only_nodes(node_keys));
            let is_theirs = |node: &NodeRef| theirs.iter().any(|other| other.node() == node.node());
            !mine.is_empty() && !theirs.is_empty() && !mine.iter().any(is_theirs)
        };
        // A CSI handle says more than the provider's name does, such as the zone or the storage account.
        let (theirs, are_both_csi) = (other.backings(), self.spec.csi.is_some() && other.spec.csi.is_some());
        let is_shared = |mine: &Backing| match mine {
            Backing::Path(_) => theirs.contains(mine) && !are_apart(),
            Backing::Provider { .. } => theirs.contains(mine) && !are_both_csi,
            _ => theirs.contains(mine),
        };
        self.metadata.name != other.metadata.name && self.backings().iter().any(is_shared)
    }

    /// Whether its storage may destroy the disk when this object goes, even if it is `Retain`. Older releases of
    /// Mayastor do, and Piraeus can be set to. Nothing on the volume tells which release or setting it has.
    pub fn may_lose_disk_with_object(&self) -> bool {
        let drivers = ["io.openebs.csi-mayastor", "linstor.csi.linbit.com"];
        self.spec.csi.as_ref().is_some_and(|csi| drivers.contains(&csi.driver.as_str()))
    }

    /// The Secrets without which no pod can mount it.
    pub fn mount_secrets(&self) -> Vec<Ref> {
        let sources = self.spec.csi.iter();
        let secrets = sources.flat_map(|csi| {
            [&csi.controller_publish_secret_ref, &csi.node_stage_secret_ref, &csi.node_publish_secret_ref]
        });
        let in_tree =
            self.spec.in_tree().and_then(|(_, source)| source.secret()).map(|(namespace, name)| match namespace {
                "" => Kind::Secret.named(self.claim_namespace().unwrap_or_default(), name),
                _ => Kind::Secret.named(namespace, name),
            });
        secrets.flatten().map(|secret| secret.to_ref(Kind::Secret)).chain(in_tree).sorted().dedup().collect()
    }

    /// Every Secret that it names.
    pub fn own_secrets(&self) -> impl Iterator<Item = Ref> {
        let sources = self.spec.csi.iter();
        let to_expand = sources.flat_map(|csi| [&csi.controller_expand_secret_ref, &csi.node_expand_secret_ref]);
        let to_expand = to_expand.flatten().map(|secret| secret.to_ref(Kind::Secret));
        self.mount_secrets().into_iter().chain(to_expand).chain(self.deletion_secret())
    }

    /// Those, and the token that ceph-csi looks for in the claim's namespace if the disk is encrypted.
    pub fn possible_secrets(&self) -> impl Iterator<Item = Ref> {
        let is_encrypted =
            |csi: &&CsiSource| csi.driver.ends_with("csi.ceph.com") && csi.volume_attributes.contains_key("encrypted");
        let namespace = self.spec.csi.as_ref().filter(is_encrypted).and(self.claim_namespace());
        self.own_secrets().chain(namespace.map(|namespace| Kind::Secret.named(namespace, "ceph-csi-kms-token")))
    }

    /// The Secret without which its provisioner cannot destroy the disk.
    pub fn deletion_secret(&self) -> Option<Ref> {
        let part = |name: &str| {
            let value = self.metadata.annotation(&format!("volume.kubernetes.io/provisioner-deletion-secret-{name}"));
            value.filter(|value| super::names::is_domain(value))
        };
        Some(Kind::Secret.named(part("namespace")?, part("name")?))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    const SMB: &str = "smb.csi.k8s.io";
    const AZURE: &str = "file.csi.azure.com";
    const GCE: &str = "pd.csi.storage.gke.io";

    #[test]
    fn every_source_of_kubernetes_names_a_disk() {
        for (source, fields) in [
            ("awsElasticBlockStore", "volumeID"),
            ("azureDisk", "diskURI diskName"),
            ("azureFile", "shareName secretName"),
            ("cephfs", "path"),
            ("cinder", "volumeID"),
            ("flexVolume", "driver"),
            ("flocker", "datasetName datasetUUID"),
            ("gcePersistentDisk", "pdName"),
            ("glusterfs", "path endpoints"),
            ("iscsi", "iqn targetPortal"),
            ("photonPersistentDisk", "pdID"),
            ("portworxVolume", "volumeID"),
            ("quobyte", "volume registry"),
            ("rbd", "image pool"),
            ("scaleIO", "volumeName system storagePool"),
            ("storageos", "volumeName volumeNamespace"),
            ("vsphereVolume", "volumePath"),
        ] {
            let volume = |name: &str, disk: &str| {
                let fields: Value = fields.split(' ').map(|field| (field, disk)).collect();
                Volume::deserialize(json!({"metadata": {"name": name}, "spec": {source: fields}})).unwrap()
            };
            let shares = |disk: &str| volume("a", "one").shares_disk_with(&volume("b", disk), &[]);
            assert!(shares("one") && !shares("two"), "{source}");
        }
    }

    #[test]
    fn finds_the_secret_in_every_field_that_names_one() {
        let named = json!({"name": "key", "namespace": "shop"});
        let of_csi = ["controllerPublish", "nodeStage", "nodePublish", "controllerExpand", "nodeExpand"]
            .map(|call| (json!({"csi": {format!("{call}SecretRef"): named}}), "key"));
        let in_tree =
            ["iscsi", "flexVolume", "rbd", "cephfs"].map(|source| (json!({source: {"secretRef": named}}), "key"));
        let others = [
            (json!({"azureFile": {"secretName": "key"}}), "key"),
            (
                json!({"csi": {"driver": "rook-ceph.rbd.csi.ceph.com", "volumeAttributes": {"encrypted": "true"}}}),
                "ceph-csi-kms-token",
            ),
        ];
        for (mut spec, secret) in of_csi.into_iter().chain(in_tree).chain(others) {
            spec["claimRef"] = json!({"namespace": "shop", "name": "data"});
            let volume = Volume::deserialize(json!({"spec": spec})).unwrap();
            assert_eq!(volume.possible_secrets().collect_vec(), [Kind::Secret.named("shop", secret)], "{spec}");
        }
    }

    #[test]
    fn tells_one_disk_from_two() {
        let csi = |driver: &str, handle: &str| json!({"csi": {"driver": driver, "volumeHandle": handle}});
        let nfs = |server: &str, path: &str| json!({"nfs": {"server": server, "path": path}});
        let ebs = |id: &str| json!({"awsElasticBlockStore": {"volumeID": id}});
        let nfs_csi = |handle: &str, folder: &str| {
            let attributes = json!({"server": "filer", "share": "/exports/", "subDir": folder});
            json!({"csi": {"driver": "nfs.csi.k8s.io", "volumeHandle": handle, "volumeAttributes": attributes}})
        };
        let on = |source: &str, node: &str| {
            let term =
                json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
            json!({source: {"path": "/data/db"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})
        };
        for (a, b, expected) in [
            (csi("ebs", "vol-1"), csi("ebs", "vol-1"), true),
            (csi("ebs", "vol-1"), csi("ebs", "vol-2"), false),
            (csi("ebs", "1"), csi("other", "1"), false),
            (csi(SMB, "filer/share#shop-db#a#"), csi(SMB, "filer/share#shop-db#b#"), true),
            (csi(SMB, "filer/share#shop-db#a#"), csi(SMB, "filer/share#shop-web#b#"), false),
            (csi(SMB, "filer/share#a##"), csi(SMB, "filer/share#b##"), false),
            (csi(AZURE, "group#account#shop-db##a#shop"), csi(AZURE, "group#account#shop-db##b#shop"), true),
            (csi(AZURE, "group#account#a###shop"), csi(AZURE, "group#account#b###shop"), false),
            (csi("nfs.csi.k8s.io", "filer#exports#a##"), csi("nfs.csi.k8s.io", "filer#exports#b##"), false),
            (nfs("filer", "/a//b/"), nfs("Filer", "/a/b"), true),
            (nfs("filer", "/a"), nfs("other", "/a"), false),
            (nfs_csi("1", "db"), nfs_csi("2", "db"), true),
            (nfs_csi("1", "db"), nfs_csi("2", "web"), false),
            (nfs_csi("1", "db"), nfs("filer", "/exports/db"), true),
            (on("local", "a"), on("hostPath", "a"), true),
            (on("local", "a"), on("local", "b"), false),
            (on("local", "a"), json!({"hostPath": {"path": "/data/db/"}}), true),
            (json!({}), json!({}), false),
            (ebs("aws://us-east-1a/vol-1"), ebs("vol-1"), true),
            (ebs("vol-1"), ebs("vol-2"), false),
            (ebs("vol-1"), csi("ebs.csi.aws.com", "vol-1"), true),
            (ebs("vol-1"), json!({"cinder": {"volumeID": "vol-1"}}), false),
            (json!({"gcePersistentDisk": {"pdName": "db"}}), csi(GCE, "projects/p/zones/a/disks/db"), true),
            (csi(GCE, "projects/p/zones/b/disks/db"), csi(GCE, "projects/p/zones/a/disks/db"), false),
            (json!({"azureDisk": {"diskName": "db", "diskURI": "/A/db"}}), csi("disk.csi.azure.com", "/a/db"), true),
            (json!({"azureFile": {"secretName": "key", "shareName": "db"}}), csi(AZURE, "group#account#db##a#"), true),
            (json!({"iscsi": {"iqn": "iqn.a", "lun": 1}}), json!({"iscsi": {"iqn": "iqn.a", "lun": 2}}), false),
            (json!({"fc": {"wwids": ["a", "b"]}}), json!({"fc": {"wwids": ["b"]}}), true),
            (json!({"rbd": {"pool": "a", "image": "db"}}), json!({"rbd": {"pool": "b", "image": "db"}}), false),
        ] {
            let volume =
                |name: &str, spec: &Value| Volume::deserialize(json!({"metadata": {"name": name}, "spec": spec}));
            let [first, second] = [volume("a", &a), volume("b", &b)].map(Result::unwrap);
            let keys = ["kubernetes.io/hostname".to_owned()];
            assert_eq!(first.shares_disk_with(&second, &keys), expected, "{a} and {b}");
            assert!(!first.shares_disk_with(&first, &keys));
        }
    }
}
