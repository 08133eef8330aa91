# Every value of the chart. `make generate` turns this file into the chart's values.yaml and values.schema.json, and
# into the tables of docs/configuration.md.
#
# key        its path
# schema     its JSON Schema
# default    what values.yaml sets it to. Most of `config` has none, since the server has its own defaults
# otherwise  for the table: what holds without a default
# about      in Markdown, with links as seen from docs/. A key without it is left out of the table

types:
  - &action {enum: [deny, warn, "off", false]}
  - &duration {type: string, pattern: '^([1-9][0-9]*d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?$', not: {pattern: '^[0hms]*$'}}
  - &map {type: object, additionalProperties: {type: string}}
  - &namespace {type: string, pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'}
  - &port {type: integer, minimum: 1024, maximum: 65535}
  - &scope {enum: ["off", auto, all, false]}
  - &strings {type: array, items: {type: string}}
  - &timeout {type: integer, minimum: 1, maximum: 30}

values:
  - key: config.mode
    schema: {enum: [enforce, warn, audit, "off", false]}
    default: enforce
    about: |
      `enforce`, `warn`, `audit` or `off`. The namespace label `holdfast.dev/mode` overrides it. See
      [Rules](rules.md#modes).
  - key: config.rules
    schema:
      type: object
      additionalProperties: false
      properties:
        claim-needed: *action
        claim-in-use: *action
        claim-terminating: *action
        volume-bound: *action
        still-mounted: *action
        force-delete: *action
        cascade: *action
        protected: *action
    otherwise: see [Rules](rules.md)
    about: |
      `deny`, `warn` or `off`, by the name of a rule.
  - key: config.exempt.users
    schema: *strings
    about: |
      User names that the rules do not refuse, with `*` and `?` as wildcards.
  - key: config.exempt.groups
    schema: *strings
    about: |
      The same for group names.
  - key: config.exempt.operators
    schema: {type: boolean}
    otherwise: "`true`"
    about: |
      Whether an [operator](operators.md) may delete its own disks.
  - key: config.deployers
    schema: *strings
    otherwise: the accounts of Argo CD, Flux and Fleet
    about: |
      The user names, with wildcards, of the [accounts that apply a repository](gitops.md#who-is-a-deployer). A list
      replaces the default.
  - key: config.workloads
    schema:
      type: array
      items:
        type: object
        additionalProperties: false
        required: [group, kind]
        properties:
          group: {type: string, pattern: '^[a-z0-9-]+(\.[a-z0-9-]+)+$'}
          kind: {type: string, pattern: '^[A-Z][A-Za-z0-9]*$'}
          plural: {type: string, pattern: '^[a-z][a-z0-9-]*$'}
          version: {type: string, pattern: '^[a-z][a-z0-9]*$'}
          ownsClaims: {type: boolean}
          ownsSets: {type: boolean}
          deletesClaims: {type: boolean}
          deletesClaimsWith: *strings
          claimPaths: *strings
          ordinals: {type: boolean}
          templateRef: {type: string}
          scales: {type: boolean}
          reusesClaims: {type: boolean}
          replaceAdvice: {type: string}
          initialises:
            type: object
            additionalProperties: false
            required: [names]
            properties:
              names: {type: string}
              suffixes: *strings
              pausedBy: {type: string, pattern: '='}
              adoptedBy: {type: string}
    about: |
      More [kinds of custom resource](operators.md#adding-a-kind) that count as workloads.
  - key: config.nodeKeys
    schema: {type: array, items: {type: string, pattern: '^[A-Za-z0-9._/-]+$', not: {pattern: '(zone|region)$'}}}
    otherwise: see below
    about: |
      Node labels that name a single node. Holdfast needs them only to see that [a node is dead](rules.md#what-passes-on-the-first-try), and finds those that hold the node's name by itself.
  - key: config.repair.wakeStatefulSets
    schema: {type: boolean}
    otherwise: "`true`"
    about: |
      Wakes a StatefulSet or a ReplicaSet that waits for a claim which has gone.
  - key: config.repair.clearSelectedNode
    schema: {type: boolean}
    otherwise: "`true`"
    about: |
      Frees an unbound claim from a node that is gone.
  - key: config.repair.nodeGrace
    schema: *duration
    otherwise: "`30s`"
    about: |
      How long that node must have been gone.
  - key: config.trash.scope
    schema: *scope
    otherwise: "`auto`"
    about: |
      Which disks are kept: `off`, `auto` or `all`. See [Trash](trash.md#what-is-kept).
  - key: config.trash.retention
    schema: *duration
    otherwise: "`72h`"
    about: |
      The longest that a disk is kept. A change does not affect the disks that are already in the trash.
  - key: config.trash.minRetention
    schema: *duration
    otherwise: "`15m`"
    about: |
      The shortest that `auto` keeps a disk.
  - key: config.trash.scratch.owners
    schema: {type: array, items: {type: string, pattern: '^[A-Za-z0-9.-]+$'}}
    otherwise: "`Pod`, `Job`, `Workflow.argoproj.io`, `PipelineRun.tekton.dev`, `TaskRun.tekton.dev`, `DataUpload.velero.io`, `DataDownload.velero.io`"
    about: |
      A claim whose owners are all of these kinds is scratch. A list replaces the default.
  - key: config.trash.scratch.labels
    schema: {type: array, items: {type: string, pattern: '^[A-Za-z0-9._/=-]+$'}}
    otherwise: "`volsync.backube/cleanup`, `spark-app-selector`"
    about: |
      A claim with one of these labels is scratch too. Each is `key` or `key=value`.
  - key: config.trash.scratch.names
    schema: {type: array, items: {type: string, pattern: '^[A-Za-z0-9.*?-]+$'}}
    otherwise: "`kanister-pvc-*`"
    about: |
      So is a claim whose name matches one of these globs.
  - key: config.trash.autoRestore
    schema: {enum: [deployers, always, "off", false]}
    otherwise: "`deployers`"
    about: |
      When a new claim [gets its old disk back by itself](gitops.md#when-a-disk-comes-back): `deployers`,
      `always` or `off`.
  - key: config.trash.secrets
    schema: {type: boolean}
    otherwise: "`false`"
    about: |
      Keeps the [Secrets](passwords.md) that disks depend on. This lets the server read and write every Secret.
  - key: config.trash.trustNamespaceNames
    schema: {type: boolean}
    otherwise: "`false`"
    about: |
      Lets a namespace own the disks of an [earlier namespace of the same
      name](restore.md#a-namespace-that-was-made-again). For a cluster that one team owns.
  - key: config.trash.storageClasses
    schema:
      type: object
      additionalProperties: {type: object, additionalProperties: false, properties: {scope: *scope, retention: *duration}}
    about: |
      A `scope` and a `retention`, by the name of a storage class.
  - key: config.trash.maxPerNamespace
    schema: {type: [integer, "null"], minimum: 0}
    otherwise: no limit
    about: |
      The [most disks](trash.md#the-cap) that a namespace may have in the trash. Further ones are destroyed, with a
      warning.
  - key: config.trash.undoAfter
    schema: *duration
    otherwise: "`5m`"
    about: |
      How long Holdfast waits for a request that it has let through to take effect. After that, a volume whose claim
      was not deleted leaves the trash, and one whose new claim was not created goes back. Keep it above the API
      server's request timeout.
  - key: config.trash.abandonAfter
    schema: *duration
    otherwise: "`1h`"
    about: |
      When an unfinished restore is called off.
  - key: excludedNamespaces
    schema: {type: array, items: *namespace}
    default: []
    about: |
      Namespaces that Holdfast leaves alone, with their volumes. `kube-system`, `kube-node-lease` and the release's own always are.
  - key: backstop.enabled
    schema: {type: boolean}
    default: true
    about: |
      Installs the [admission policy](operations.md#the-backstop) that holds disks while no replica is up.
  - key: teams.enabled
    schema: {type: boolean}
    default: true
    about: |
      Installs the KeptVolume CRD and its roles, so that [teams](teams.md) can undo their own mistakes.
  - key: teams.configReaders
    schema: *strings
    default: ["system:authenticated"]
    about: |
      The groups that may read the config, without its user and group names, and the server's Deployment. Their
      commands then judge as the server does.
  - key: image.repository
    schema: {type: string, minLength: 1}
    default: holdfast
    about: |
      No image is published yet: [build one](install.md#the-image), and push or load it.
  - key: image.tag
    schema: {type: string}
    default: ""
    about: |
      Empty for the chart's `appVersion`.
  - key: image.digest
    schema: {type: string, pattern: '^(sha256:[0-9a-f]{64})?$'}
    default: ""
    about: |
      `sha256:...`, which wins over the tag.
  - key: image.pullPolicy
    schema: {enum: [Always, IfNotPresent, Never]}
    default: IfNotPresent
    about: |
      As on any container.
  - key: image.pullSecrets
    schema: *strings
    default: []
    about: |
      The names of Secrets for a private registry.
  - key: replicas
    schema: {type: integer, minimum: 0}
    default: 2
    about: |
      Any number works, as there is no leader.
  - key: webhook.port
    schema: *port
    default: 8443
    about: |
      The webhook's port in the container. Private GKE clusters need 10250.
  - key: webhook.timeoutSeconds
    schema: *timeout
    default: 10
    about: |
      For reviews of deletions and updates. It bounds the [size of namespace](performance.md) that can be checked.
  - key: webhook.podTimeoutSeconds
    schema: *timeout
    default: 3
    about: |
      For reviews of new pods and claims: the longest that a hung replica can delay one.
  - key: webhook.failClosed
    schema: {type: [boolean, "null"]}
    default: null
    about: |
      Overrides [what fails closed](operations.md#what-fails-closed) while no replica answers. Unset, that follows
      `config.mode`.
  - key: webhook.annotations
    schema: *map
    default: {admissions.enforcer/disabled: "true"}
    about: |
      On both webhook configurations. The default stops [AKS](install.md#install) from editing them.
  - key: webhook.mutateVolumes
    schema: {type: boolean}
    default: true
    about: |
      Whether a volume's approval is stamped, and the server's writes to volumes are confined. [GKE Autopilot](install.md#install) needs `false`.
  - key: admin.port
    schema: *port
    default: 8080
    about: |
      The port of `/healthz`, `/readyz` and `/metrics`.
  - key: log.level
    schema: {enum: [error, warn, info, debug]}
    default: info
    about: |
      Of the [diagnostics](monitoring.md#diagnostics): `error`, `warn`, `info` or `debug`. The audit log is not
      affected.
  - key: log.format
    schema: {enum: [text, json]}
    default: text
    about: |
      `text` or `json`.
  - key: hostNetwork
    schema: {type: boolean}
    default: false
    about: |
      For a control plane that cannot reach pods. Choose ports that are free on the nodes. It does not meet the
      `restricted` Pod Security level.
  - key: certificates.mode
    schema: {enum: [self-managed, cert-manager, existing]}
    default: self-managed
    about: |
      `self-managed`, `cert-manager` or `existing`. See [Certificates](../certs/README.md).
  - key: certificates.caLifetime
    schema: *duration
    default: 365d
    about: |
      For `self-managed`: how long a CA is valid. It is renewed after two thirds of that.
  - key: certificates.issuerRef
    schema:
      type: object
      additionalProperties: false
      properties: {name: {type: string}, kind: {type: string}, group: {type: string}}
    default: {}
    about: |
      For `cert-manager`: your issuer, which must fill in `ca.crt`. Empty for a CA of the chart's own.
  - key: certificates.secretName
    schema: {type: string}
    default: ""
    about: |
      For `existing`: a TLS Secret in the release's namespace.
  - key: certificates.caBundle
    schema: {type: string}
    default: ""
    about: |
      For `existing`: the certificate of its CA, as PEM.
  - key: certificates.clientCA
    schema: {type: string}
    default: ""
    about: |
      A CA, as PEM, whose clients alone may connect. The API server must be configured to send a client certificate.
  - key: networkPolicy.enabled
    schema: {type: boolean}
    default: false
    about: |
      Lets only `apiServerCIDRs` reach the webhook's port.
  - key: networkPolicy.apiServerCIDRs
    schema: *strings
    default: []
    about: |
      The addresses of the API servers.
  - key: networkPolicy.adminFrom
    schema: {type: array, items: {type: object}}
    default: []
    about: |
      The NetworkPolicy peers that may reach the admin port. Empty for anyone.
  - key: flowControl.enabled
    schema: {type: boolean}
    default: true
    about: |
      Gives Holdfast API priority levels of its own. Without them, a burst of deletions holds the seats that its
      reads need.
  - key: podDisruptionBudget.enabled
    schema: {type: boolean}
    default: true
    about: |
      Lets one replica be evicted at a time.
  - key: priorityClass.name
    schema: {type: string}
    default: ""
    about: |
      An existing class. Empty for one of the chart's own, just below the system's.
  - key: resources.requests
    schema: {type: object}
    default: {cpu: 20m, memory: 32Mi}
    about: |
      As on any container.
  - key: resources.limits
    schema: {type: object}
    default: {memory: 256Mi}
    about: |
      The memory covers the worst overload. There is no CPU limit, since throttling would delay every pod that has a
      claim.
  - key: shutdownDelaySeconds
    schema: {type: integer, minimum: 0, maximum: 300}
    default: 5
    about: |
      How long a stopping replica goes on serving, while the Service forgets it.
  - key: nodeSelector
    schema: *map
    default: {kubernetes.io/os: linux}
    about: |
      As on any pod.
  - key: tolerations
    schema: {type: array, items: {type: object}}
    default: []
    about: |
      As on any pod.
  - key: affinity
    schema: {type: object}
    default: {}
    about: |
      As on any pod.
  - key: topologySpreadConstraints
    schema: {type: array, items: {type: object}}
    default: []
    about: |
      Empty to spread over nodes and zones where that is possible.
  - key: podLabels
    schema: *map
    default: {}
    about: |
      More labels for the server's pods.
  - key: podAnnotations
    schema: *map
    default: {}
    about: |
      More annotations for the server's pods.
  - key: podSecurityContext
    schema: {type: object}
    default: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
    about: |
      On OpenShift, set `runAsUser` and `runAsGroup` to null.
  - key: monitoring.serviceMonitor.enabled
    schema: {type: boolean}
    default: false
    about: |
      Adds a ServiceMonitor for the Prometheus operator.
  - key: monitoring.serviceMonitor.labels
    schema: *map
    default: {}
    about: |
      The labels by which your Prometheus selects it.
  - key: monitoring.prometheusRule.enabled
    schema: {type: boolean}
    default: false
    about: |
      Adds the [alerts](monitoring.md#alerts) as a PrometheusRule.
  - key: monitoring.prometheusRule.labels
    schema: *map
    default: {}
    about: |
      The labels by which your Prometheus selects it.
  - key: monitoring.dashboard.enabled
    schema: {type: boolean}
    default: false
    about: |
      Adds the dashboard as a ConfigMap for Grafana's sidecar.
  - key: monitoring.dashboard.labels
    schema: *map
    default: {grafana_dashboard: "1"}
    about: |
      The labels by which the sidecar selects it.
  - key: test.namespace
    schema: *namespace
    default: default
    about: |
      Where `helm test` makes a claim as a dry run. It must not be excluded.
  - key: global
    schema: {type: object}
    default: {}
    about: |
      Helm fills this in when Holdfast is a subchart.
