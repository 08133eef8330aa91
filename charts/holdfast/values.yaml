# Generated from charts/values-source.yaml by `make generate`.
# `config` is the server's config file. docs/configuration.md lists its other keys.

config:
  # `enforce`, `warn`, `audit` or `off`. The namespace label `holdfast.dev/mode` overrides it. See
  # Rules (docs/rules.md).
  mode: "enforce"

# Namespaces that Holdfast leaves alone, with their volumes. `kube-system`, `kube-node-lease` and the release's own always are.
excludedNamespaces: []

backstop:
  # Installs the admission policy (docs/operations.md) that holds disks while no replica is up.
  enabled: true

teams:
  # Installs the KeptVolume CRD and its roles, so that teams (docs/teams.md) can undo their own mistakes.
  enabled: true
  # The groups that may read the config, without its user and group names, and the server's Deployment. Their
  # commands then judge as the server does.
  configReaders: ["system:authenticated"]

image:
  # No image is published yet: build one (docs/install.md), and push or load it.
  repository: "holdfast"
  # Empty for the chart's `appVersion`.
  tag: ""
  # `sha256:...`, which wins over the tag.
  digest: ""
  # As on any container.
  pullPolicy: "IfNotPresent"
  # The names of Secrets for a private registry.
  pullSecrets: []

# Any number works, as there is no leader.
replicas: 2

webhook:
  # The webhook's port in the container. Private GKE clusters need 10250.
  port: 8443
  # For reviews of deletions and updates. It bounds the size of namespace (docs/performance.md) that can be checked.
  timeoutSeconds: 10
  # For reviews of new pods and claims: the longest that a hung replica can delay one.
  podTimeoutSeconds: 3
  # Overrides what fails closed (docs/operations.md) while no replica answers. Unset, that follows
  # `config.mode`.
  failClosed: null
  # On both webhook configurations. The default stops AKS (docs/install.md) from editing them.
  annotations: {admissions.enforcer/disabled: "true"}
  # Whether a volume's approval is stamped, and the server's writes to volumes are confined. GKE Autopilot (docs/install.md) needs `false`.
  mutateVolumes: true

admin:
  # The port of `/healthz`, `/readyz` and `/metrics`.
  port: 8080

log:
  # Of the diagnostics (docs/monitoring.md): `error`, `warn`, `info` or `debug`. The audit log is not
  # affected.
  level: "info"
  # `text` or `json`.
  format: "text"

# For a control plane that cannot reach pods. Choose ports that are free on the nodes. It does not meet the
# `restricted` Pod Security level.
hostNetwork: false

certificates:
  # `self-managed`, `cert-manager` or `existing`. See Certificates (certs/README.md).
  mode: "self-managed"
  # For `self-managed`: how long a CA is valid. It is renewed after two thirds of that.
  caLifetime: "365d"
  # For `cert-manager`: your issuer, which must fill in `ca.crt`. Empty for a CA of the chart's own.
  issuerRef: {}
  # For `existing`: a TLS Secret in the release's namespace.
  secretName: ""
  # For `existing`: the certificate of its CA, as PEM.
  caBundle: ""
  # A CA, as PEM, whose clients alone may connect. The API server must be configured to send a client certificate.
  clientCA: ""

networkPolicy:
  # Lets only `apiServerCIDRs` reach the webhook's port.
  enabled: false
  # The addresses of the API servers.
  apiServerCIDRs: []
  # The NetworkPolicy peers that may reach the admin port. Empty for anyone.
  adminFrom: []

flowControl:
  # Gives Holdfast API priority levels of its own. Without them, a burst of deletions holds the seats that its
  # reads need.
  enabled: true

podDisruptionBudget:
  # Lets one replica be evicted at a time.
  enabled: true

priorityClass:
  # An existing class. Empty for one of the chart's own, just below the system's.
  name: ""

resources:
  # As on any container.
  requests: {cpu: "20m", memory: "32Mi"}
  # The memory covers the worst overload. There is no CPU limit, since throttling would delay every pod that has a
  # claim.
  limits: {memory: "256Mi"}

# How long a stopping replica goes on serving, while the Service forgets it.
shutdownDelaySeconds: 5

# As on any pod.
nodeSelector: {kubernetes.io/os: "linux"}

# As on any pod.
tolerations: []

# As on any pod.
affinity: {}

# Empty to spread over nodes and zones where that is possible.
topologySpreadConstraints: []

# More labels for the server's pods.
podLabels: {}

# More annotations for the server's pods.
podAnnotations: {}

# On OpenShift, set `runAsUser` and `runAsGroup` to null.
podSecurityContext: {runAsGroup: 65532, runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: "RuntimeDefault"}}

monitoring:
  serviceMonitor:
    # Adds a ServiceMonitor for the Prometheus operator.
    enabled: false
    # The labels by which your Prometheus selects it.
    labels: {}
  prometheusRule:
    # Adds the alerts (docs/monitoring.md) as a PrometheusRule.
    enabled: false
    # The labels by which your Prometheus selects it.
    labels: {}
  dashboard:
    # Adds the dashboard as a ConfigMap for Grafana's sidecar.
    enabled: false
    # The labels by which the sidecar selects it.
    labels: {grafana_dashboard: "1"}

test:
  # Where `helm test` makes a claim as a dry run. It must not be excluded.
  namespace: "default"

# Helm fills this in when Holdfast is a subchart.
global: {}
