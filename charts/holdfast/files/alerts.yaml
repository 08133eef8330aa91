# Each alert has an entry under its name in docs/monitoring.md.
groups:
  - name: holdfast
    rules:
      - alert: HoldfastDown
        expr: absent(holdfast_build_info)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No Holdfast replica is up. People cannot delete claims, and nothing else is guarded.
      - alert: HoldfastNotRegistered
        expr: max(holdfast_registered) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Holdfast's validating webhooks are missing, so no deletion is refused.
      - alert: HoldfastReadErrors
        expr: sum by (reason) (rate(holdfast_api_errors_total{verb=~"get|list|list-next|watch"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Holdfast's reads from the API server keep failing ({{ $labels.reason }}).
      - alert: HoldfastCertificateExpiring
        expr: min by (certificate) (holdfast_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Holdfast's {{ $labels.certificate }} certificate expires within a week.
      - alert: HoldfastDoomedClaim
        expr: max(holdfast_hazards{hazard="doomed-claim"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A claim is terminating under a running pod, which loses its disk at the next restart.
      - alert: HoldfastStrandedPod
        expr: max by (hazard) (holdfast_hazards{hazard=~"stranded-set|dead-selected-node"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A pod is stranded by its storage ({{ $labels.hazard }}), and no repair has helped.
      - alert: HoldfastEmptyReplacement
        expr: max by (claim_namespace) (holdfast_empty_replacements) > 0
        for: 5m
        labels:
          severity: critical
          namespace: "{{ $labels.claim_namespace }}"
        annotations:
          summary: A claim in {{ $labels.claim_namespace }} runs on a new disk, while its former one expires in the trash.
      - alert: HoldfastDiskExpiring
        expr: max by (claim_namespace) (holdfast_expiring_volumes) > 0
        for: 5m
        labels:
          severity: warning
          namespace: "{{ $labels.claim_namespace }}"
        annotations:
          summary: A deleted disk of {{ $labels.claim_namespace }} is about to be destroyed.
