# The custom resources that Holdfast knows. The chart and the binary both read this file, and config.workloads adds
# to it. docs/operators.md explains the keys.
- group: postgresql.cnpg.io
  kind: Cluster
  ownsClaims: true
  replaceAdvice: >-
    approve each of the instance's claims, as with `holdfast approve pvc/{claim} -n {namespace}`, then run
    `kubectl cnpg destroy {name} {pod} -n {namespace}`
  initialises:
    names: $.metadata.name
    suffixes: ["-#", "-#-wal", "-#-tbs-*"]
    pausedBy: cnpg.io/reconciliationLoop=disabled

- group: core.strimzi.io
  kind: StrimziPodSet
  claimPaths: ["$.spec.pods[*].spec.volumes[*].persistentVolumeClaim.claimName"]
  replaceAdvice: >-
    approve each of the pod's claims, as with `holdfast approve pvc/{claim} -n {namespace}`, then run
    `kubectl annotate pod/{pod} -n {namespace} strimzi.io/delete-pod-and-pvc=true`

- group: kubevirt.io
  kind: VirtualMachine
  ownsClaims: true
  claimPaths:
    - $.spec.template.spec.volumes[*].persistentVolumeClaim.claimName
    - $.spec.template.spec.volumes[*].ephemeral.persistentVolumeClaim.claimName
    - $.spec.template.spec.volumes[*].dataVolume.name
    - $.spec.template.spec.volumes[*].memoryDump.claimName
  # The claim must go first: the VM makes the DataVolume again at once, and that adopts a claim which is still there.
  replaceAdvice: >-
    stop the VM, then run `holdfast approve pvc/{claim} -n {namespace}`, `kubectl delete pvc/{claim} -n {namespace}`
    and `kubectl delete datavolume.cdi.kubevirt.io/{claim} -n {namespace}`, in that order
  initialises:
    names: $.spec.dataVolumeTemplates[*].metadata.name

# It stands between a VirtualMachine and its pod.
- group: kubevirt.io
  kind: VirtualMachineInstance
  claimPaths:
    - $.spec.volumes[*].persistentVolumeClaim.claimName
    - $.spec.volumes[*].ephemeral.persistentVolumeClaim.claimName
    - $.spec.utilityVolumes[*].claimName
    - $.spec.volumes[*].dataVolume.name
    - $.spec.volumes[*].memoryDump.claimName

- group: cdi.kubevirt.io
  kind: DataVolume
  ownsClaims: true
  replaceAdvice: >-
    stop what uses it, run `kubectl delete datavolume.cdi.kubevirt.io/{name} -n {namespace} --cascade=foreground`, and
    apply the DataVolume again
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
  replaceAdvice: run `kubectl label pod/{pod} -n {namespace} apps.kruise.io/specified-delete=true`

- group: apps.kruise.io
  kind: StatefulSet
  ordinals: true

- {group: elasticsearch.k8s.elastic.co, kind: Elasticsearch, ownsSets: true}
- {group: rabbitmq.com, kind: RabbitmqCluster, ownsSets: true, ownsClaims: true}
- {group: monitoring.coreos.com, kind: Prometheus, ownsSets: true}
- {group: monitoring.coreos.com, kind: Alertmanager, ownsSets: true}
- {group: pxc.percona.com, kind: PerconaXtraDBCluster, ownsSets: true, deletesClaimsWith: [delete-pxc-pvc]}
- {group: clickhouse.altinity.com, kind: ClickHouseInstallation, ownsSets: true, deletesClaims: true}
- {group: scylla.scylladb.com, kind: ScyllaCluster, ownsSets: true}
- {group: scylla.scylladb.com, kind: ScyllaDBDatacenter, ownsSets: true}
