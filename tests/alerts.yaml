# For `promtool test rules`.
rule_files: [../charts/holdfast/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: down only once every replica is
    interval: 1m
    input_series:
      - {series: 'holdfast_build_info{instance="a"}', values: 1 1 stale}
      - {series: 'holdfast_build_info{instance="b"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: HoldfastDown}
      - eval_time: 14m
        alertname: HoldfastDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Holdfast replica is up. People cannot delete claims, and nothing else is guarded.

  - name: not registered once no replica sees the webhooks
    interval: 1m
    input_series:
      - {series: 'holdfast_registered{instance="a"}', values: 0x20}
      - {series: 'holdfast_registered{instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {eval_time: 12m, alertname: HoldfastNotRegistered}
      - eval_time: 16m
        alertname: HoldfastNotRegistered
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Holdfast's validating webhooks are missing, so no deletion is refused.

  - name: lasting read errors, not a blip and not writes
    interval: 1m
    input_series:
      - {series: 'holdfast_api_errors_total{verb="list",reason="forbidden"}', values: 0+3x20}
      - {series: 'holdfast_api_errors_total{verb="get",reason="timeout"}', values: 0 5x20}
      - {series: 'holdfast_api_errors_total{verb="create",reason="rejected"}', values: 0+3x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: HoldfastReadErrors}
      - eval_time: 15m
        alertname: HoldfastReadErrors
        exp_alerts:
          - exp_labels: {severity: warning, reason: forbidden}
            exp_annotations:
              summary: Holdfast's reads from the API server keep failing (forbidden).

  - name: a certificate with six days left, not one with twenty
    interval: 1m
    input_series:
      - {series: 'holdfast_certificate_expiry_timestamp_seconds{certificate="leaf"}', values: 518400x30}
      - {series: 'holdfast_certificate_expiry_timestamp_seconds{certificate="ca"}', values: 1728000x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: HoldfastCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, certificate: leaf}
            exp_annotations:
              summary: Holdfast's leaf certificate expires within a week.

  - name: hazards that last, once however many replicas see them
    interval: 1m
    input_series:
      - {series: 'holdfast_hazards{hazard="doomed-claim",instance="a"}', values: 1 0 0 1x20}
      - {series: 'holdfast_hazards{hazard="doomed-claim",instance="b"}', values: 1 0 0 1x20}
      - {series: 'holdfast_hazards{hazard="stranded-set"}', values: 1x20}
      - {series: 'holdfast_hazards{hazard="dead-selected-node"}', values: 1 1 0x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: HoldfastDoomedClaim}
      - eval_time: 6m
        alertname: HoldfastDoomedClaim
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A claim is terminating under a running pod, which loses its disk at the next restart.
      - {eval_time: 5m, alertname: HoldfastStrandedPod}
      - eval_time: 12m
        alertname: HoldfastStrandedPod
        exp_alerts:
          - exp_labels: {severity: warning, hazard: stranded-set}
            exp_annotations:
              summary: A pod is stranded by its storage (stranded-set), and no repair has helped.

  - name: a team is told of its own disks
    interval: 1m
    input_series:
      - {series: 'holdfast_empty_replacements{claim_namespace="shop"}', values: 1x20}
      - {series: 'holdfast_empty_replacements{claim_namespace="(other)"}', values: 0x20}
      - {series: 'holdfast_expiring_volumes{claim_namespace="blog"}', values: 2x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: HoldfastEmptyReplacement
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, claim_namespace: shop}
            exp_annotations:
              summary: A claim in shop runs on a new disk, while its former one expires in the trash.
      - eval_time: 6m
        alertname: HoldfastDiskExpiring
        exp_alerts:
          - exp_labels: {severity: warning, namespace: blog, claim_namespace: blog}
            exp_annotations:
              summary: A deleted disk of blog is about to be destroyed.
