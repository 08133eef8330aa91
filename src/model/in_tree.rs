//! The volume sources that are built into Kubernetes, other than CSI, NFS and paths: which disk each names, and which
//! Secret.

use serde::Deserialize;

use super::Meta;
use super::backing::Backing;
use super::meta::StringMap;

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

impl InTreeSource {
    /// The addresses of its disk. `kind` is the source's field in the volume. A Fibre Channel disk has one for each way
    /// to it.
    pub fn backings(&self, kind: &'static str) -> Vec<Backing> {
        let Self { disk, within, lun, .. } = self;
        let names = match kind {
            "fc" => self.target_wwns.iter().map(|wwn| format!("{wwn}/{lun}")).chain(self.wwids.clone()).collect(),
            "iscsi" => vec![format!("{disk}/{lun}")],
            "flexVolume" => vec![format!("{within}/{:?}", self.options)],
            _ if within.is_empty() => vec![disk.clone()],
            _ => vec![format!("{within}/{disk}")],
        };
        names.iter().map(|name| provided(kind, name)).collect()
    }

    /// The namespace and name of the Secret that it names. No namespace means the claim's.
    pub fn secret(&self) -> Option<(&str, &str)> {
        let by_name = (self.secret_namespace.as_deref().unwrap_or_default(), self.secret_name.as_str());
        let named = self.secret_ref.as_ref().map_or(by_name, |secret| (&secret.namespace, &secret.name));
        Some(named).filter(|(_, name)| !name.is_empty())
    }
}
