//! Who is asking.

use super::OwnerRef;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

/// The permission to update a subresource of one custom resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Permission {
    pub user: User,
    pub namespace: String,
    /// None for a kind that does not exist, which only a wildcard grants.
    pub object: Option<OwnerRef>,
    pub subresource: &'static str,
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

impl User {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), groups: Vec::new() }
    }

    pub fn is_service_account(&self) -> bool {
        self.name.starts_with("system:serviceaccount:")
    }

    /// Whether this may be the garbage collector. Where the controllers share one identity, any of them may be.
    pub fn is_garbage_collector(&self) -> bool {
        ["system:serviceaccount:kube-system:generic-garbage-collector", "system:kube-controller-manager"]
            .contains(&self.name.as_str())
    }

    /// Kubernetes' own controllers, and the kubelets.
    pub fn is_control_plane(&self) -> bool {
        let account = self.name.strip_prefix("system:serviceaccount:kube-system:");
        ["system:kube-controller-manager", "system:kube-scheduler", "system:apiserver"].contains(&self.name.as_str())
            || account.is_some_and(|account| CONTROLLERS.contains(&account))
            || self.groups.iter().any(|group| group == "system:nodes")
    }
}
