# Written by `cargo xtask generate`. Do not edit.
# Prometheus alert rules for csikeeper. See docs/operate/metrics.md.
groups:
  - name: csikeeper
    rules:
      - alert: CsikeeperOperatorDown
        expr: absent(csikeeper_leader == 1 and on (instance) csikeeper_build_info{operator="csikeeper"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No csikeeper operator is leading, or none is scraped
          description: Drivers keep running, but nothing repairs or reports on them. Look at the operator's pod.

      - alert: CsikeeperUnavailable
        expr: |
          max without (instance, pod, condition, status) (csikeeper_condition{condition="Available", status="false"}) == 1
          unless on (kind, name) csikeeper_status_info{phase="Removed"}
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A workload of {{ $labels.name }} has no working pod
          description: Run `csikeeper status {{ $labels.kind }}/{{ $labels.name }}`.

      - alert: CsikeeperDegraded
        expr: max without (instance, pod, condition, status) (csikeeper_condition{condition="Degraded", status="true"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is Degraded"
          description: Run `csikeeper status {{ $labels.kind }}/{{ $labels.name }}`.

      - alert: CsikeeperNodesNotRegistered
        expr: |
          max without (instance, pod, state) (csikeeper_nodes{state="desired"})
          - max without (instance, pod, state) (csikeeper_nodes{state="registered"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is not registered on {{ $value }} of its nodes"
          description: Its volumes cannot be mounted there. Run `csikeeper status {{ $labels.kind }}/{{ $labels.name }}`.

      - alert: CsikeeperRolloutStopped
        expr: max without (instance, pod) (csikeeper_rollout_state{state=~"RolledBack|Paused"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The rollout of {{ $labels.name }} is {{ $labels.state }}
          description: Its spec is not in effect. Run `csikeeper status {{ $labels.kind }}/{{ $labels.name }}`.

      - alert: CsikeeperRolloutStuck
        expr: |
          max without (instance, pod, state) (csikeeper_rollout_state{state="Progressing"}) == 1
          unless on (kind, name) changes(csikeeper_nodes{state="updated"}[30m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The rollout of {{ $labels.name }} makes no progress
          description: Run `csikeeper status {{ $labels.kind }}/{{ $labels.name }}`.

      - alert: CsikeeperRepairsFrequent
        expr: sum without (instance, pod) (increase(csikeeper_repairs_total[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing the objects of {{ $labels.name }}
          description: Run `kubectl events --for {{ $labels.kind }}/{{ $labels.name }}`, and stop the other writer.

      - alert: CsikeeperReconcileErrors
        expr: sum without (instance, pod) (increase(csikeeper_reconcile_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator's requests for {{ $labels.name }} keep failing
          description: Read the operator's log.

      - alert: CsikeeperProbeFailing
        expr: max without (instance, pod) (csikeeper_probe_success) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A trial volume of {{ $labels.name }} does not work
          description: Run `csikeeper status {{ $labels.kind }}/{{ $labels.name }}` for the step that failed.

      # Renewal is due with a third of the life left, so a certificate that is being renewed never gets here.
      - alert: CsikeeperCertificateExpiring
        expr: |
          min without (instance, pod) (
            csikeeper_certificate_expiry_timestamp_seconds - time()
            < clamp_max(csikeeper_certificate_lifetime_seconds / 4, 14 * 86400)
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The certificate in Secret {{ $labels.secret }} is near or past its end
          description: Run `csikeeper status {{ $labels.kind }}/{{ $labels.name }}`. If you supplied it, replace it.

      - alert: CsikeeperWebhookCertificateExpiring
        expr: |
          csikeeper_webhook_certificate_expiry_timestamp_seconds - time()
          < clamp_max(csikeeper_webhook_certificate_lifetime_seconds / 4, 14 * 86400)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The certificate that the snapshot webhook serves is near or past its end
          description: Check its issuer, and run `csikeeper status snapshotstack/cluster`.

      - alert: CsikeeperAdmissionFailing
        expr: sum without (instance, pod, kind, decision) (increase(csikeeper_admission_decisions_total{decision="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The snapshot webhook refused a default class, because it could not list the others
          description: Check its rights, and that it reaches the API server.
