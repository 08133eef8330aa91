//! The volume sources that are built into Kubernetes, other than CSI, NFS and paths: which disk each names, and which
//! Secret.

use serde::Deserialize;

use super::Meta;
use super::backing::Backing;
use super::meta::StringMap;
use super::volume::VolumeSpec;

/// The fields that say which disk a source is, under the names that the different sources give them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct InTreeSource {
    #[serde(alias = "volumeID", alias = "pdName", alias = "diskURI", alias = "volumePath", alias = "shareName")]
    #[serde(alias = "pdID", alias = "image", alias = "path", alias = "volume", alias = "volumeName")]
    #[serde(alias = "datasetName", alias = "iqn")]
    disk: String,
    /// What that name is unique within.
    #[serde(alias = "pool", alias = "endpoints", alias = "registry", alias = "system", alias = "volumeNamespace")]
    #[serde(alias = "datasetUUID", alias = "driver")]
    within: String,
    lun: u32,
    wwids: Vec<String>,
    #[serde(rename = "targetWWNs")]
    target_wwns: Vec<String>,
    options: StringMap,
    secret_ref: Option<Meta>,
    secret_name: String,
    secret_namespace: Option<String>,
}

/// The CSI drivers that have taken over from an in-tree source, and whose handles end in the same name.
const SUCCESSORS: [(&str, &str); 6] = [
    ("ebs.csi.aws.com", "awsElasticBlockStore"),
    ("pd.csi.storage.gke.io", "gcePersistentDisk"),
    ("disk.csi.azure.com", "azureDisk"),
    ("cinder.csi.openstack.org", "cinder"),
    ("pxd.portworx.com", "portworxVolume"),
    ("file.csi.azure.com", "azureFile"),
];

/// A disk by its name at its provider. `aws://us-east-1a/vol-1` is `vol-1`, and Azure ignores letter case.
fn provided(source: &'static str, name: &str) -> Backing {
    let name = match source {
        "awsElasticBlockStore" | "gcePersistentDisk" => name.rsplit('/').next().unwrap_or(name).into(),
        "azureDisk" => name.to_lowercase(),
        _ => name.into(),
    };
    Backing::Provider { source, name }
}

/// The disk of a CSI volume, as an in-tree volume would name it.
pub(super) fn of_csi(driver: &str, handle: &str) -> Option<Backing> {
    let (_, source) = SUCCESSORS.into_iter().find(|(successor, _)| *successor == driver)?;
    // The handle of an Azure file share is `group#account#share#...`.
    Some(provided(source, if source == "azureFile" { handle.split('#').nth(2)? } else { handle }))
}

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

    /// The addresses of its disk, if it has an in-tree source. A Fibre Channel disk has one for each way to it.
    pub(super) fn in_tree_backings(&self) -> Vec<Backing> {
        let Some((kind, source)) = self.in_tree() else { return Vec::new() };
        let InTreeSource { disk, within, lun, .. } = source;
        let names = match kind {
            "fc" => source.target_wwns.iter().map(|wwn| format!("{wwn}/{lun}")).chain(source.wwids.clone()).collect(),
            "iscsi" => vec![format!("{disk}/{lun}")],
            "flexVolume" => vec![format!("{within}/{:?}", source.options)],
            _ if within.is_empty() => vec![disk.clone()],
            _ => vec![format!("{within}/{disk}")],
        };
        names.iter().map(|name| provided(kind, name)).collect()
    }

    /// The namespace and name of the Secret that its in-tree source names. No namespace means the claim's.
    pub(super) fn in_tree_secret(&self) -> Option<(&str, &str)> {
        let (_, source) = self.in_tree()?;
        let by_name = (source.secret_namespace.as_deref().unwrap_or_default(), source.secret_name.as_str());
        let named = source.secret_ref.as_ref().map_or(by_name, |secret| (&secret.namespace, &secret.name));
        Some(named).filter(|(_, name)| !name.is_empty())
    }
}
