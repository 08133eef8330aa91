# The custom resources that Holdfast knows. The chart and the binary both read this file, and config.workloads adds
# to it. docs/operators.md explains the keys.
- group: postgresql.cnpg.io
  kind: Cluster
  ownsClaims: true
  replaceAdvice: >-
    approve the instance's claims with `holdfast approve`, then run `kubectl cnpg destroy CLUSTER INSTANCE`
  initialises:
    names: $.metadata.name
    suffixes: ["-#", "-#-wal", "-#-tbs-*"]
    pausedBy: cnpg.io/reconciliationLoop=disabled

- group: core.strimzi.io
  kind: StrimziPodSet
  claimPaths: ["$.spec.pods[*].spec.volumes[*].persistentVolumeClaim.claimName"]
  replaceAdvice: >-
    approve the pod's claims with `holdfast approve`, then annotate the pod with strimzi.io/delete-pod-and-pvc=true

- group: kubevirt.io
  kind: VirtualMachine
  ownsClaims: true
  claimPaths:
    - $.spec.template.spec.volumes[*].persistentVolumeClaim.claimName
    - $.spec.template.spec.volumes[*].dataVolume.name
  replaceAdvice: stop the VM and delete the disk's DataVolume, which its dataVolumeTemplates make again
  initialises:
    names: $.spec.dataVolumeTemplates[*].metadata.name

# It stands between a VirtualMachine and its pod.
- group: kubevirt.io
  kind: VirtualMachineInstance
  claimPaths:
    - $.spec.volumes[*].persistentVolumeClaim.claimName
    - $.spec.volumes[*].dataVolume.name

- group: cdi.kubevirt.io
  kind: DataVolume
  ownsClaims: true
  replaceAdvice: delete the DataVolume and apply it again
  initialises:
    names: $.metadata.name
    adoptedBy: cdi.kubevirt.io/storage.populatedFor

- group: argoproj.io
  kind: Rollout
  claimPaths: ["$.spec.template.spec.volumes[*].persistentVolumeClaim.claimName"]
  templateRef: $.spec.workloadRef.name
  scales: true

- group: apps.kruise.io
  kind: CloneSet
  ownsClaims: true
  claimPaths: ["$.spec.template.spec.volumes[*].persistentVolumeClaim.claimName"]
  scales: true
  reusesClaims: true
  replaceAdvice: label the pod with apps.kruise.io/specified-delete=true

- group: apps.kruise.io
  kind: StatefulSet
  ordinals: true
