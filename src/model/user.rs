//! Who is asking.

#[derive(Clone, Debug, Default)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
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
