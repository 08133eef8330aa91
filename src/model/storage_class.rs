//! StorageClasses.

use serde::Deserialize;

use super::Meta;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    pub metadata: Meta,
    provisioner: String,
    pub volume_binding_mode: String,
    pub allow_volume_expansion: bool,
}

impl StorageClass {
    pub fn provisions(&self) -> bool {
        self.provisioner != "kubernetes.io/no-provisioner"
    }
}
