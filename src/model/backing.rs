//! The addresses of a disk, and the volume sources that give them.

use serde::Deserialize;

use super::Meta;
use super::meta::StringMap;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CsiSource {
    pub driver: String,
    pub volume_handle: String,
    pub volume_attributes: StringMap,
    pub controller_publish_secret_ref: Option<Box<Meta>>,
    pub node_stage_secret_ref: Option<Box<Meta>>,
    pub node_publish_secret_ref: Option<Box<Meta>>,
    pub controller_expand_secret_ref: Option<Box<Meta>>,
    pub node_expand_secret_ref: Option<Box<Meta>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct NfsSource {
    pub server: String,
    pub path: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct PathSource {
    pub path: String,
}

/// One address of a disk.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Backing {
    Csi {
        driver: String,
        handle: String,
    },
    /// A handle of `#`-separated parts, without the one that only makes it unique.
    Share(String),
    Nfs {
        server: String,
        path: String,
    },
    /// A disk by its name at its provider, under the name of the in-tree source for such disks.
    Provider {
        source: &'static str,
        name: String,
    },
    /// A folder or device on whichever nodes the volume's affinity allows.
    Path(String),
}

/// Spells `/a//b/` as `/a/b`.
pub(super) fn clean(path: &str) -> String {
    path.split('/').filter(|part| !matches!(*part, "" | ".")).flat_map(|part| ["/", part]).collect()
}

impl CsiSource {
    /// A file share's driver adds the volume's name to a handle whose folder is named otherwise. Where the folder
    /// itself has that name it must stay, or all of the share's volumes would look alike.
    pub fn share(&self, volume: &str) -> Option<Backing> {
        let has_two_part_source =
            ["file.csi.azure.com", "blob.csi.azure.com", "nfs.csi.k8s.io"].contains(&&*self.driver);
        // A restored twin keeps the handle, and with it the name, of the volume that was provisioned.
        let is_name = |part: &str| part == volume || (part.starts_with("pvc-") && part.len() == 40);
        let parts = self.volume_handle.split('#').enumerate();
        let parts = parts
            .filter(|(at, part)| !part.is_empty() && (*at <= 1 + usize::from(has_two_part_source) || !is_name(part)));
        let parts: Vec<&str> = parts.map(|(_, part)| part).collect();
        self.volume_handle.contains('#').then(|| Backing::Share(format!("{}#{}", self.driver, parts.join("#"))))
    }
}
