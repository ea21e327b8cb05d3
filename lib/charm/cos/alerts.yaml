# Each selector needs %%juju_topology%%, and each alert a case in tests/scenarios/alerts_test.go.
- alert: LeadlineUnitBlocked
  expr: leadline_blocked{%%juju_topology%%} == 1
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: "{{ $labels.juju_unit }} is blocked with {{ $labels.code }}"
    description: juju status has the cause and its fix.
- alert: LeadlineOutcomeFails
  # Without the code, or each new explanation would start the 5 minutes again.
  expr: max without (code) (leadline_outcome_failing{%%juju_topology%%}) == 1
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: >-
      The outcome {{ $labels.outcome }} fails on {{ $labels.juju_unit }}:
      {{- range printf "leadline_outcome_failing{instance=%q, outcome=%q} == 1" $labels.instance $labels.outcome | query | sortByLabel "code" }}
      {{ .Labels.code }}{{ end }}
    description: Users' work does not succeed. juju status has the cause and its fix.
- alert: LeadlineProbeFails
  expr: leadline_probe_success{%%juju_topology%%} == 0 or leadline_check_success{%%juju_topology%%} == 0
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: "A network probe of {{ $labels.juju_unit }} fails"
    description: juju-leadline matrix shows who reaches whom.
- alert: LeadlineProgramSilent
  expr: up{%%juju_topology%%} == 0
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: "{{ $labels.job }} on {{ $labels.juju_unit }} gives no metrics"
- alert: LeadlineMetricsMissing
  expr: absent(up{%%juju_topology%%})
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: "No unit of {{ $labels.juju_application }} is heard from"
    description: Its machines or their collectors are down, or cannot reach Prometheus. Its other alerts cannot fire.
- alert: LeadlineKeepsRepairing
  expr: increase(leadline_repairs_total{%%juju_topology%%}[1h]) > 10
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.juju_unit }} has made over 10 repairs of kind {{ $labels.kind }} in an hour"
    description: Something on the machine undoes what the unit sets up. The agent's log names each repair.
- alert: LeadlineCertificateEndsSoon
  expr: >-
    leadline_certificate_end_time_seconds{%%juju_topology%%} - time() < clamp_max(
    (leadline_certificate_end_time_seconds{%%juju_topology%%} - leadline_certificate_start_time_seconds{%%juju_topology%%}) / 10, 30 * 86400)
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: "The certificate {{ $labels.name }} of {{ $labels.juju_unit }} ends in {{ $value | humanizeDuration }}"
    description: It should have been renewed by now. juju-leadline inventory shows its issuer.
- alert: EtcdHasNoLeader
  expr: etcd_server_has_leader{%%juju_topology%%} == 0
  for: 1m
  labels: {severity: critical}
  annotations:
    summary: "The etcd member of {{ $labels.juju_unit }} has no leader"
- alert: EtcdNearItsQuota
  expr: etcd_mvcc_db_total_size_in_bytes{%%juju_topology%%} / etcd_server_quota_backend_bytes{%%juju_topology%%} > 0.8
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: "The database of {{ $labels.juju_unit }} has passed 80% of its quota"
    description: Run compact and defrag, or raise the option quota.
- alert: EtcdSnapshotStale
  # The margin is for the sample's own age, which can be more than a short interval.
  expr: time() - leadline_snapshot_time_seconds{%%juju_topology%%} > leadline_snapshot_interval_seconds{%%juju_topology%%} + 15 * 60
  for: 15m
  labels: {severity: critical}
  annotations:
    summary: "The scheduled snapshot of {{ $labels.juju_unit }} is overdue"
    description: juju status says why the member takes none.
- alert: EtcdSnapshotStoreFails
  expr: leadline_snapshot_store_failing{%%juju_topology%%} == 1
  for: 30m
  labels: {severity: critical}
  annotations:
    summary: "{{ $labels.juju_unit }} cannot keep its snapshots in the S3 store"
    description: juju status has the store's answer.
- alert: KubernetesAPIFails
  expr: sum without (code, verb, resource, subresource, group, version, scope, component, dry_run) (rate(apiserver_request_total{code=~"5..", %%juju_topology%%}[5m])) > 1
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: "The API server of {{ $labels.juju_unit }} fails more than one request a second"
