//! Who is asking.

use super::OwnerRef;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
    /// Whether its request had a UID or a credential's ID, as one that signs in with a token does.
    pub has_credentials: bool,
}

/// Something that a user may do in a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Permission {
    pub user: User,
    pub namespace: String,
    pub right: Right,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Right {
    /// To update this subresource of a custom resource.
    Update(OwnerRef, &'static str),
    /// To update a core resource that does not exist, which only a wildcard grants.
    Wildcard,
    /// To act as a service account, which the roles `edit` and `admin` grant, and an operator's hardly ever does.
    Impersonate,
}

/// Named one by one, because tools are installed in `kube-system` too. The chart holds the same list as CEL.
const CONTROLLERS: [&str; 8] = [
    "generic-garbage-collector",
    "pod-garbage-collector",
    "persistent-volume-binder",
    "namespace-controller",
    "statefulset-controller",
    "pvc-protection-controller",
    "pv-protection-controller",
    "node-controller",
];

const BACKUP_TOOLS: [&str; 6] = ["velero", "stash", "kubestash", "k10", "kanister", "k8up"];

impl User {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), groups: Vec::new(), has_credentials: true }
    }

    pub fn is_service_account(&self) -> bool {
        self.name.starts_with("system:serviceaccount:")
    }

    /// Whether someone else acts as this service account, as Flux and Argo CD do for a tenant.
    pub fn is_impersonated_account(&self) -> bool {
        self.is_service_account() && !self.has_credentials && !self.is_control_plane()
    }

    /// Whether this may be the garbage collector. Where the controllers share one identity, any of them may be.
    pub fn is_garbage_collector(&self) -> bool {
        ["system:serviceaccount:kube-system:generic-garbage-collector", "system:kube-controller-manager"]
            .contains(&self.name.as_str())
    }

    /// Whether this may be the StatefulSet controller, in the same sense.
    pub fn is_set_controller(&self) -> bool {
        ["system:serviceaccount:kube-system:statefulset-controller", "system:kube-controller-manager"]
            .contains(&self.name.as_str())
    }

    /// Whether this is the service account of a backup tool, going by the words of its name.
    pub fn is_backup_tool(&self) -> bool {
        let account = self.name.rsplit(':').next().filter(|_| self.is_service_account());
        account.is_some_and(|account| account.split('-').any(|word| BACKUP_TOOLS.contains(&word)))
    }

    /// Kubernetes' own controllers, and the kubelets.
    pub fn is_control_plane(&self) -> bool {
        let account = self.name.strip_prefix("system:serviceaccount:kube-system:");
        ["system:kube-controller-manager", "system:kube-scheduler", "system:apiserver"].contains(&self.name.as_str())
            || account.is_some_and(|account| CONTROLLERS.contains(&account))
            || self.groups.iter().any(|group| group == "system:nodes")
    }
}
