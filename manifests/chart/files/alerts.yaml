# Prometheus rules for the hub and the agent. docs/monitoring.md says what to do about each alert.
#
# A group is silent where its server does not run. Gauges are taken with `max`, so replicas do not add up.
# `cluster` is the usual label of a Prometheus that sees several clusters, and may be absent.
groups:
  - name: jobferry-hub
    rules:
      - alert: JobferryHubHasNoLeader
        expr: |
          group by (cluster) (present_over_time(jobferry_workers[1d]))
            unless group by (cluster) (jobferry_leader == 1 and jobferry_workers)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the hub leads, so no Job is dispatched and no status is copied.
      - alert: JobferryNoWorkerReady
        expr: max by (cluster) (jobferry_worker_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is Ready.
      - alert: JobferryWorkerNotReady
        expr: max by (cluster, worker) (jobferry_worker_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.worker }} is not Ready.
      - alert: JobferryCredentialExpiresSoon
        # A short-lived credential always has under a week. Its worker stays Connected until the last fifth.
        expr: |
          max by (cluster, worker) (jobferry_worker_credential_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
            unless on (cluster, worker) jobferry_worker_state{reason="Connected"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The credential for worker {{ $labels.worker }} expires within a week, or has expired.
      - alert: JobferryJobsWaitLong
        expr: max by (cluster, queue) (jobferry_queue_longest_wait_seconds) > 6 * 3600
        for: 5m
        labels: {severity: info}
        annotations:
          summary: A Job of Queue {{ $labels.queue }} has waited for {{ $value | humanizeDuration }}.
      - alert: JobferryJobsFailToStart
        expr: |
          sum by (cluster, cause) (
            increase(jobferry_moves_total{cause=~"StartTimeout|Refused|NameTaken|NamespaceClosed"}[1h])
          ) > 5
        labels: {severity: warning}
        annotations:
          summary: Jobs keep leaving workers without having started ({{ $labels.cause }}).
      - alert: JobferryDispatchSlow
        expr: |
          histogram_quantile(0.9, sum by (cluster, le) (rate(jobferry_dispatch_latency_seconds_bucket[10m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the Jobs that have room take over 30 s to become runnable.
      - alert: JobferryStatusSlow
        expr: |
          histogram_quantile(0.9, sum by (cluster, le) (rate(jobferry_status_latency_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the changes in Jobs' status take over 10 s to reach the hub.
      - alert: JobferryHubRequestsFail
        expr: |
          sum by (cluster, target) (
            rate(jobferry_api_requests_total{outcome=~"denied|invalid|throttled|server_error|no_answer"}[10m])
              and on (cluster, job, instance) jobferry_workers
          ) / sum by (cluster, target) (
            rate(jobferry_api_requests_total[10m]) and on (cluster, job, instance) jobferry_workers
          ) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Of the hub's requests to {{ $labels.target }}, {{ $value | humanizePercentage }} fail.
      - alert: JobferryHubLeaderChangesOften
        expr: sum by (cluster) (increase(jobferry_leader_terms_total[30m]) and jobferry_workers) > 4
        labels: {severity: warning}
        annotations:
          summary: The hub's leader keeps losing its Lease.

  - name: jobferry-agent
    rules:
      - alert: JobferryAgentHasNoLeader
        expr: |
          group by (cluster) (present_over_time(node_readiness_rules_total[1d]) and present_over_time(jobferry_leader[1d]))
            unless group by (cluster) (jobferry_leader == 1 and node_readiness_rules_total)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the agent leads, so no readiness taint is added or removed.
      - alert: JobferryNodesHeld
        expr: max by (cluster, rule) (node_readiness_rule_nodes{state="held"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} has held nodes for an hour, and now holds {{ $value }}.
      - alert: JobferryTaintWritesFail
        expr: sum by (cluster, rule) (rate(node_readiness_failures_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent cannot write rule {{ $labels.rule }} to some nodes.
