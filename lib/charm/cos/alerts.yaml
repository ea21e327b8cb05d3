groups:
  - name: leadline
    rules:
      - alert: LeadlineUnitBlocked
        expr: leadline_blocked == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.juju_unit }} is blocked with {{ $labels.code }}"
          description: juju status has the cause and its fix.
      - alert: LeadlineProbeFails
        expr: leadline_probe_success == 0 or leadline_check_success == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A network probe of {{ $labels.juju_unit }} fails"
          description: juju-leadline matrix shows who reaches whom.
      - alert: LeadlineProgramSilent
        expr: up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.juju_unit }} gives no metrics"
      - alert: LeadlineKeepsRepairing
        expr: increase(leadline_repairs_total[1h]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.juju_unit }} has made over 10 repairs of kind {{ $labels.kind }} in an hour"
          description: Something on the machine undoes what the unit sets up. The agent's log names each repair.
      - alert: LeadlineCertificateEndsSoon
        expr: leadline_certificate_end_time_seconds - time() < clamp_max((leadline_certificate_end_time_seconds - leadline_certificate_start_time_seconds) / 10, 30 * 86400)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The certificate {{ $labels.name }} of {{ $labels.juju_unit }} ends in {{ $value | humanizeDuration }}"
          description: It should have been renewed by now. juju-leadline inventory shows its issuer.
      - alert: EtcdHasNoLeader
        expr: etcd_server_has_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The etcd member of {{ $labels.juju_unit }} has no leader"
      - alert: EtcdNearItsQuota
        expr: etcd_mvcc_db_total_size_in_bytes / etcd_server_quota_backend_bytes > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The database of {{ $labels.juju_unit }} has passed 80% of its quota"
          description: Run compact and defrag, or raise the option quota.
      - alert: KubernetesAPIFails
        expr: sum without (code, verb, resource, subresource, group, version, scope, component, dry_run) (rate(apiserver_request_total{code=~"5.."}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The API server of {{ $labels.juju_unit }} fails more than one request a second"
