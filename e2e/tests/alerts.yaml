# Cases for `promtool test rules`. Hub replicas are a and b, and the agent is c.
rule_files: [../../manifests/chart/files/alerts.yaml]
tests:
  - name: a handover is quiet, and a hub that is gone is not, even beside an agent that leads
    interval: 1m
    input_series:
      - {series: 'jobferry_workers{instance="a"}', values: 2x4 stale}
      - {series: 'jobferry_leader{instance="a"}', values: 1x4 stale}
      - {series: 'jobferry_workers{instance="b"}', values: 2x19 stale}
      - {series: 'jobferry_leader{instance="b"}', values: 0x5 1x13 stale}
      - {series: 'node_readiness_rules_total{instance="c"}', values: 1x40}
      - {series: 'jobferry_leader{instance="c"}', values: 1x40}
    promql_expr_test:
      - {eval_time: 19m, expr: 'max_over_time(ALERTS{alertstate="firing"}[19m])', exp_samples: []}
    alert_rule_test:
      - {eval_time: 30m, alertname: JobferryAgentHasNoLeader, exp_alerts: []}
      - eval_time: 30m
        alertname: JobferryHubHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica of the hub leads, so no Job is dispatched and no status is copied."}

  - name: a worker's own Prometheus misses no hub, and tells of its agent
    interval: 1m
    input_series:
      - {series: 'node_readiness_rules_total{instance="c"}', values: 1x70}
      - {series: 'jobferry_leader{instance="c"}', values: 0x70}
      - {series: 'node_readiness_rule_nodes{instance="c",rule="gpu",state="held"}', values: 3x70}
      - {series: 'node_readiness_rule_nodes{instance="d",rule="gpu",state="held"}', values: 3x70}
      - {series: 'node_readiness_rule_nodes{instance="c",rule="cni",state="released"}', values: 9x70}
      - {series: 'node_readiness_failures_total{instance="c",rule="gpu"}', values: 0+1x70}
    promql_expr_test:
      - eval_time: 65m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="JobferryAgentHasNoLeader"}', value: 1}
          - {labels: '{alertname="JobferryNodesHeld"}', value: 1}
          - {labels: '{alertname="JobferryTaintWritesFail"}', value: 1}
    alert_rule_test:
      - eval_time: 65m
        alertname: JobferryNodesHeld
        exp_alerts:
          - exp_labels: {severity: warning, rule: gpu}
            exp_annotations: {summary: "Rule gpu has held nodes for an hour, and now holds 3."}

  - name: two replicas make one alert, and a Ready worker none
    interval: 1m
    input_series:
      - {series: 'jobferry_worker_ready{instance="a",worker="east"}', values: 0x30}
      - {series: 'jobferry_worker_ready{instance="b",worker="east"}', values: 0x30}
      - {series: 'jobferry_worker_ready{instance="a",worker="west"}', values: 1x15 0x15}
    alert_rule_test:
      - eval_time: 10m
        alertname: JobferryWorkerNotReady
        exp_alerts:
          - exp_labels: {severity: warning, worker: east}
            exp_annotations: {summary: Worker east is not Ready.}
      - {eval_time: 10m, alertname: JobferryNoWorkerReady, exp_alerts: []}
      - eval_time: 25m
        alertname: JobferryNoWorkerReady
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker is Ready.}

  - name: a credential is reported once it has under a week left, unless it is short-lived and still fresh
    interval: 1m
    input_series:
      - {series: 'jobferry_worker_credential_expiry_timestamp_seconds{instance="a",worker="east"}', values: 605400x30}
      - {series: 'jobferry_worker_state{instance="a",worker="east",reason="CredentialExpiring"}', values: 1x30}
      - {series: 'jobferry_worker_credential_expiry_timestamp_seconds{instance="a",worker="west"}', values: 86400x30}
      - {series: 'jobferry_worker_state{instance="a",worker="west",reason="Connected"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: JobferryCredentialExpiresSoon, exp_alerts: []}
      - eval_time: 20m
        alertname: JobferryCredentialExpiresSoon
        exp_alerts:
          - exp_labels: {severity: warning, worker: east}
            exp_annotations: {summary: "The credential for worker east expires within a week, or has expired."}

  - name: failed requests count, and conflicts and the agent's requests do not
    interval: 1m
    input_series:
      - {series: 'jobferry_workers{instance="a"}', values: 2x30}
      - {series: 'jobferry_api_requests_total{instance="a",target="east",outcome="ok"}', values: 0+30x30}
      - {series: 'jobferry_api_requests_total{instance="a",target="east",outcome="throttled"}', values: 0+10x30}
      - {series: 'jobferry_api_requests_total{instance="a",target="west",outcome="conflict"}', values: 0+10x30}
      - {series: 'jobferry_api_requests_total{instance="c",target="(local)",outcome="denied"}', values: 0+10x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: JobferryHubRequestsFail
        exp_alerts:
          - exp_labels: {severity: warning, target: east}
            exp_annotations: {summary: "Of the hub's requests to east, 25% fail."}

  - name: a hub in trouble raises the other alerts, and drains and short waits raise none
    interval: 1m
    input_series:
      - {series: 'jobferry_workers{instance="a"}', values: 2x30}
      - {series: 'jobferry_leader{instance="a"}', values: 1x30}
      - {series: 'jobferry_leader_terms_total{instance="a"}', values: 0+1x30}
      - {series: 'jobferry_moves_total{instance="a",cause="StartTimeout"}', values: 0+1x30}
      - {series: 'jobferry_moves_total{instance="a",cause="Drain"}', values: 0+9x30}
      - {series: 'jobferry_queue_longest_wait_seconds{instance="a",queue="slow"}', values: 21600+60x30}
      - {series: 'jobferry_queue_longest_wait_seconds{instance="a",queue="quick"}', values: 0+60x30}
      - {series: 'jobferry_dispatch_latency_seconds_bucket{instance="a",le="30"}', values: 0+1x30}
      - {series: 'jobferry_dispatch_latency_seconds_bucket{instance="a",le="60"}', values: 0+2x30}
      - {series: 'jobferry_dispatch_latency_seconds_bucket{instance="a",le="+Inf"}', values: 0+2x30}
      - {series: 'jobferry_status_latency_seconds_bucket{instance="a",le="10"}', values: 0+1x30}
      - {series: 'jobferry_status_latency_seconds_bucket{instance="a",le="30"}', values: 0+2x30}
      - {series: 'jobferry_status_latency_seconds_bucket{instance="a",le="+Inf"}', values: 0+2x30}
    promql_expr_test:
      - eval_time: 30m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="JobferryHubLeaderChangesOften"}', value: 1}
          - {labels: '{alertname="JobferryJobsFailToStart"}', value: 1}
          - {labels: '{alertname="JobferryJobsWaitLong"}', value: 1}
          - {labels: '{alertname="JobferryDispatchSlow"}', value: 1}
          - {labels: '{alertname="JobferryStatusSlow"}', value: 1}
