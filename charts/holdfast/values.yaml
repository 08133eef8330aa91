# The server's config file; every key is optional. See docs/configuration.md.
# The webhook registrations follow `mode`, `rules`, `exempt` and `workloads`, so change those here and nowhere else.
config:
  # enforce, warn, audit or off. The namespace label holdfast.dev/mode overrides it.
  mode: enforce
  # trash:
  #   # Keeps the passwords too, and lets the server read Secrets. See docs/security.md.
  #   secrets: true

# Never intercepted and never repaired, with their volumes. kube-system and the release's own always are.
excludedNamespaces: []

backstop:
  # An admission policy that holds the disks which the trash would keep, even while no replica is up.
  # It outlasts an uninstall for config.trash.retention. See docs/operations.md.
  enabled: true

teams:
  # Shows each kept volume in its claim's namespace as a KeptVolume, so that the roles edit and admin can restore and
  # purge it. false removes the CRD and all of its roles.
  enabled: true
  # The groups that may read the config above, so that their commands judge as the server does. They are not shown
  # the keys that name users.
  configReaders: [system:authenticated]

image:
  # No image is published yet: build one with `make image`, and push or load it.
  repository: holdfast
  # Empty for the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets for a private registry.
  pullSecrets: []

# Any number works; there is no leader.
replicas: 2

webhook:
  # Private GKE clusters let the control plane reach 10250 and 443 only.
  port: 8443
  # For reviews of deletions and updates; it bounds the size of namespace that can be checked.
  timeoutSeconds: 10
  # For reviews of new pods: the longest that a hung replica can delay one.
  podTimeoutSeconds: 3
  # Unset, two things fail closed, and only if config.mode is enforce: see docs/operations.md.
  # true does the same in namespaces labelled enforce, whatever the global mode. With false, nothing is refused while
  # no replica answers; a running one whose reads fail still refuses with [unchecked].
  failClosed: null
  # On both webhook configurations. The default stops AKS from editing them, which breaks upgrades under Helm 4.
  annotations:
    admissions.enforcer/disabled: "true"
  # GKE Autopilot rejects a mutating webhook that names volumes. With false, the approval of a volume is not stamped.
  mutateVolumes: true

admin:
  # /healthz, /readyz and /metrics.
  port: 8080

# The diagnostic log, on standard error. The audit log is not affected.
log:
  # error, warn, info or debug.
  level: info
  # text or json.
  format: text

# For control planes that cannot reach pod addresses, such as EKS with another CNI.
# Choose ports that are free on the nodes. It does not meet the restricted Pod Security level.
hostNetwork: false

certificates:
  # self-managed, cert-manager or existing.
  mode: self-managed
  # self-managed: how long a CA is valid. It is renewed after two thirds of that.
  caLifetime: 365d
  # cert-manager: your issuer, which must fill in ca.crt. Empty for a CA of the chart's own.
  issuerRef: {}
  # existing: a kubernetes.io/tls Secret in the release's namespace.
  secretName: ""
  # existing: the PEM certificate of its CA.
  caBundle: ""
  # A PEM CA whose client certificates alone are accepted. The API server must be configured to send one.
  clientCA: ""

networkPolicy:
  enabled: false
  # The API servers' addresses, as CIDRs; nothing else may then reach the webhook's port.
  apiServerCIDRs: []
  # NetworkPolicy peers that may reach the admin port. Empty for anyone.
  adminFrom: []

flowControl:
  # Priority levels of Holdfast's own. Without them a burst of deletions holds the seats that its reads need.
  enabled: true

podDisruptionBudget:
  # Lets one replica go at a time.
  enabled: true

priorityClass:
  # An existing class. Empty for one of the chart's own, just below the system's.
  name: ""

resources:
  requests:
    cpu: 20m
    memory: 32Mi
  # There is no CPU limit, because throttling would delay every pod that has a claim.
  limits:
    memory: 256Mi

# How long a stopping replica goes on serving, while the Service forgets it.
shutdownDelaySeconds: 5

# Scheduling and metadata of the server's pods.
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Empty to spread over nodes and zones where that is possible.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

monitoring:
  # These two need the Prometheus operator; `labels` are what your Prometheus selects them by.
  serviceMonitor:
    enabled: false
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

test:
  # Where `helm test` makes its dry-run claim; it must not be excluded.
  namespace: default

# Helm fills this in when Holdfast is a subchart.
global: {}
