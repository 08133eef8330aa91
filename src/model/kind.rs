//! The kinds of object that Holdfast deals with, and references to single objects.

use std::fmt;
use std::sync::LazyLock;

use k8s_openapi::Resource;
use k8s_openapi::api::{
    admissionregistration, apps, authentication, authorization, batch, core, policy, rbac, storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use serde::{Serialize, Serializer};

use super::CustomKind;
use super::text::shell;

/// The kinds of [`Kind::Disk`].
pub static DISK_KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    let kinds: Vec<CustomKind> =
        serde_saphyr::from_str(include_str!("../../charts/holdfast/files/disks.yaml")).unwrap_or_default();
    kinds.leak().iter().map(Kind::Disk).collect()
});

/// Workloads come before pods, claims and volumes, so sorting gives the safe order of deletion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Namespace,
    Node,
    /// A custom resource that is known to be a workload.
    Custom(&'static CustomKind),
    /// A storage system's own object for a disk, whose deletion destroys the data below a volume.
    Disk(&'static CustomKind),
    StatefulSet,
    Deployment,
    ReplicaSet,
    DaemonSet,
    ReplicationController,
    CronJob,
    Job,
    Pod,
    #[default]
    Claim,
    Volume,
    Attachment,
    Snapshot,
    VeleroRestore,
    VeleroBackup,
    StorageClass,
    KeptVolume,
    DiskRequest,
    Definition,
    DisruptionBudget,
    Quota,
    ConfigMap,
    Service,
    Secret,
    Event,
    ValidatingWebhooks,
    MutatingWebhooks,
    AdmissionPolicy,
    AdmissionPolicyBinding,
    ServiceAccount,
    ClusterRole,
    ClusterRoleBinding,
    AccessReview,
    SubjectReview,
    SelfReview,
}

/// Where the API server serves a kind.
pub struct Api {
    pub group: &'static str,
    /// The `apiVersion`, with its group. Empty for a custom kind, whose version is found by discovery.
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

const fn api<R: Resource>() -> Api {
    Api { group: R::GROUP, version: R::API_VERSION, kind: R::KIND, plural: R::URL_PATH_SEGMENT }
}

impl Kind {
    /// What can own a pod or a claim and is understood by the rules.
    pub const OWNERS: [Self; 8] = [
        Self::StatefulSet,
        Self::Deployment,
        Self::ReplicaSet,
        Self::DaemonSet,
        Self::ReplicationController,
        Self::CronJob,
        Self::Job,
        Self::Pod,
    ];

    /// The known kinds of custom resource, with these from the config. They are never freed, so call this once.
    pub fn known_with(configured: &[CustomKind]) -> &'static [Self] {
        CustomKind::all_with(configured).leak().iter().map(Self::Custom).collect::<Vec<_>>().leak()
    }

    pub fn custom(self) -> Option<&'static CustomKind> {
        if let Self::Custom(custom) = self { Some(custom) } else { None }
    }

    /// Whether its objects are in a namespace, for the kinds that users name or label.
    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Namespace | Self::Node | Self::Volume | Self::Attachment | Self::StorageClass | Self::Definition
        )
    }

    /// Whether a cluster may simply not have it.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Custom(_) | Self::Snapshot | Self::VeleroRestore)
    }

    /// The name of its CRD.
    pub fn definition(self) -> String {
        format!("{}.{}", self.api().plural, self.api().group)
    }

    /// Whether it controls pods.
    pub fn is_workload(self) -> bool {
        self.custom().is_some() || (self != Self::Pod && Self::OWNERS.contains(&self))
    }

    /// Whether it is a workload that `holdfast.dev/protect` holds for, and whose deletion can take claims along.
    pub fn is_stateful(self) -> bool {
        matches!(self, Self::StatefulSet | Self::Custom(_))
    }

    pub fn api(self) -> Api {
        match self {
            Self::Custom(CustomKind { group, kind, plural, .. })
            | Self::Disk(CustomKind { group, kind, plural, .. }) => Api { group, version: "", kind, plural },
            Self::StorageClass => api::<storage::v1::StorageClass>(),
            Self::Definition => api::<apiextensions::v1::CustomResourceDefinition>(),
            Self::SubjectReview => api::<authorization::v1::SubjectAccessReview>(),
            Self::KeptVolume => Api {
                group: "holdfast.dev",
                version: "holdfast.dev/v1alpha1",
                kind: "KeptVolume",
                plural: "keptvolumes",
            },
            Self::DiskRequest => Api { kind: "DiskRequest", plural: "diskrequests", ..Self::KeptVolume.api() },
            Self::Namespace => api::<core::v1::Namespace>(),
            Self::Node => api::<core::v1::Node>(),
            Self::StatefulSet => api::<apps::v1::StatefulSet>(),
            Self::Deployment => api::<apps::v1::Deployment>(),
            Self::ReplicaSet => api::<apps::v1::ReplicaSet>(),
            Self::DaemonSet => api::<apps::v1::DaemonSet>(),
            Self::ReplicationController => api::<core::v1::ReplicationController>(),
            Self::CronJob => api::<batch::v1::CronJob>(),
            Self::Job => api::<batch::v1::Job>(),
            Self::Pod => api::<core::v1::Pod>(),
            Self::Claim => api::<core::v1::PersistentVolumeClaim>(),
            Self::Volume => api::<core::v1::PersistentVolume>(),
            Self::Attachment => api::<storage::v1::VolumeAttachment>(),
            Self::DisruptionBudget => api::<policy::v1::PodDisruptionBudget>(),
            Self::Quota => api::<core::v1::ResourceQuota>(),
            Self::ConfigMap => api::<core::v1::ConfigMap>(),
            Self::Service => api::<core::v1::Service>(),
            Self::Secret => api::<core::v1::Secret>(),
            Self::Event => api::<core::v1::Event>(),
            Self::ValidatingWebhooks => api::<admissionregistration::v1::ValidatingWebhookConfiguration>(),
            Self::MutatingWebhooks => api::<admissionregistration::v1::MutatingWebhookConfiguration>(),
            Self::AdmissionPolicy => api::<admissionregistration::v1::ValidatingAdmissionPolicy>(),
            Self::AdmissionPolicyBinding => api::<admissionregistration::v1::ValidatingAdmissionPolicyBinding>(),
            Self::ServiceAccount => api::<core::v1::ServiceAccount>(),
            Self::ClusterRole => api::<rbac::v1::ClusterRole>(),
            Self::ClusterRoleBinding => api::<rbac::v1::ClusterRoleBinding>(),
            Self::AccessReview => api::<authorization::v1::SelfSubjectAccessReview>(),
            Self::SelfReview => api::<authentication::v1::SelfSubjectReview>(),
            Self::VeleroRestore => {
                Api { group: "velero.io", version: "velero.io/v1", kind: "Restore", plural: "restores" }
            }
            Self::VeleroBackup => {
                Api { group: "velero.io", version: "velero.io/v1", kind: "Backup", plural: "backups" }
            }
            Self::Snapshot => Api {
                group: "snapshot.storage.k8s.io",
                version: "snapshot.storage.k8s.io/v1",
                kind: "VolumeSnapshot",
                plural: "volumesnapshots",
            },
        }
    }

    /// The word that `kubectl` takes.
    pub fn kubectl(self) -> String {
        match self {
            Self::Claim => "pvc".into(),
            Self::Volume => "pv".into(),
            Self::VeleroRestore => "restore.velero.io".into(),
            Self::Custom(custom) | Self::Disk(custom) => format!("{}.{}", custom.kind.to_lowercase(), custom.group),
            _ => self.api().kind.to_lowercase(),
        }
    }

    /// The word used in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Claim => "claim",
            Self::Volume => "volume",
            Self::Pod => "pod",
            Self::Node => "node",
            Self::Namespace => "namespace",
            _ => self.api().kind,
        }
    }

    pub fn named(self, namespace: &str, name: &str) -> Ref {
        Ref { kind: self, namespace: namespace.into(), name: name.into() }
    }

    /// The object whose [`Ref::qualified`] name this is.
    pub fn qualified(self, name: &str) -> Ref {
        let (namespace, name) = name.split_once('/').unwrap_or(("", name));
        self.named(namespace, name)
    }

    pub fn global(self, name: &str) -> Ref {
        self.named("", name)
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.api().kind)
    }
}

/// One object, by name. The namespace is empty for a cluster-scoped kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Ref {
    pub kind: Kind,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl Ref {
    /// The same name in this namespace, if its kind has one.
    pub fn within(&self, namespace: &str) -> Self {
        self.kind.named(if self.kind.is_namespaced() { namespace } else { "" }, &self.name)
    }

    /// The namespace that it is, or is in.
    pub fn home(&self) -> &str {
        if self.kind == Kind::Namespace { &self.name } else { &self.namespace }
    }

    /// `pvc/data-db-0`.
    pub fn short(&self) -> String {
        format!("{}/{}", self.kind.kubectl(), self.name)
    }

    /// `shop/data-db-0`.
    pub fn qualified(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// `pvc/data-db-0 -n shop`, safe to paste into a shell.
    pub fn args(&self) -> String {
        match self.namespace.as_str() {
            "" => shell(&self.short()),
            namespace => format!("{} -n {}", shell(&self.short()), shell(namespace)),
        }
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.noun(), self.name)
    }
}
