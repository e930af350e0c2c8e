# Cases for `make test-alerts`: each alert fires on its fault, and stays silent on the nearest thing that is none.
rule_files: [muster/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a hand-over is no outage, but a lasting gap is, and so is a Muster that is gone
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 1 1 0 0 0 0 0 0 0 0 stale}
      - {series: 'muster_leader{pod="b"}', values: 0 0 0 1 1 0 0 0 0 0 stale}
    promql_expr_test:
      - {eval_time: 2m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 8m, expr: *firing, exp_samples: [{labels: '{alertname="MusterHasNoLeader"}', value: 1}]}
      - {eval_time: 30m, expr: *firing, exp_samples: [{labels: '{alertname="MusterHasNoLeader"}', value: 1}]}

  - name: a busy cluster with ordinary trouble is silent
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 1+0x90}
      - {series: 'muster_leader{pod="b"}', values: 0+0x90}
      - {series: 'muster_api_writes_total{result="ok"}', values: 0+100x90}
      - {series: 'muster_api_writes_total{result="stale"}', values: 0+50x90}
      - {series: 'muster_api_writes_total{result="refused"}', values: 0+50x90}
      - {series: 'muster_api_writes_total{result="unknown"}', values: 0+5x90}
      - {series: muster_api_throttled_requests_total, values: 0+0x80 30+0x9}
      - {series: 'muster_watch_errors_total{resource="pods"}', values: 0+0x75 8+0x14}
      - {series: muster_webhook_certificate_expiry_timestamp_seconds, values: 2592000+0x90}
      - {series: 'kueue_cluster_queue_status{cluster_queue="unused", status="pending"}', values: 1+0x90}
      - {series: 'kueue_pending_workloads{cluster_queue="unused", status="inadmissible"}', values: 0+0x90}
      - {series: 'kueue_cluster_queue_status{cluster_queue="full", status="pending"}', values: 0+0x90}
      - {series: 'kueue_pending_workloads{cluster_queue="full", status="active"}', values: 500+0x90}
      - {series: 'muster_overdue_workloads{cluster_queue="full"}', values: 0+0x85 1+0x4}
      - {series: 'muster_gang_attempts_total{result="released"}', values: 0+10x90}
      - {series: 'muster_gang_attempts_total{result="rolled_back"}', values: 0+1x90}
      - {series: 'muster_budget_seconds_left{budget="a"}', values: 3600+0x90}
      - {series: 'muster_budget_spent_hours{budget="a"}', values: 10+0x90}
      - {series: 'muster_budget_limit_hours{budget="a"}', values: 100+0x90}
      - {series: muster_history_lost_runs, values: 0 7+0x89}
      - {series: 'kueue_cluster_queue_status{cluster_queue="held", status="pending"}', values: 1+0x90}
      - {series: 'kueue_pending_workloads{cluster_queue="held", status="inadmissible"}', values: 9+0x90}
      - {series: 'muster_cluster_queue_stopped{cluster_queue="held"}', values: 1+0x90}
      - {series: 'muster_oldest_wait_seconds{cluster_queue="held", reason="Suspended"}', values: 90000+60x90}
      - {series: 'muster_oldest_wait_seconds{cluster_queue="held", reason="WaitingForMembers"}', values: 90000+60x90}
      - {series: 'muster_oldest_wait_seconds{cluster_queue="full", reason="WaitingForBudget"}', values: 90000+60x90}
      - {series: 'muster_oldest_wait_seconds{cluster_queue="full", reason="WaitingForQuota"}', values: 9000+60x90}
      - {series: 'muster_misconfigured_workloads{reason="LocalQueueNotFound"}', values: 0+0x70 1+0x19}
      - {series: 'muster_deactivated_workloads{cluster_queue="full", reason="Requested"}', values: 4+0x90}
      - {series: 'muster_oldest_unstarted_seconds{cluster_queue="full"}', values: 300+0x90}
    promql_expr_test:
      - {eval_time: 90m, expr: *firing, exp_samples: []}

  - name: every other fault fires its alert
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 1+0x90}
      - {series: 'muster_leader{pod="b"}', values: 1+0x90}
      - {series: 'muster_api_writes_total{result="ok"}', values: 0+75x90}
      - {series: 'muster_api_writes_total{result="throttled"}', values: 0+25x90}
      - {series: muster_api_throttled_requests_total, values: 0+10x90}
      - {series: 'muster_watch_errors_total{resource="pods"}', values: 0+2x90}
      - {series: muster_webhook_certificate_expiry_timestamp_seconds, values: 86400+0x90}
      - {series: 'kueue_cluster_queue_status{cluster_queue="a", status="pending"}', values: 1+0x90}
      - {series: 'kueue_pending_workloads{cluster_queue="a", status="inadmissible"}', values: 3+0x90}
      - {series: 'muster_overdue_workloads{cluster_queue="a"}', values: 1+0x90}
      - {series: 'muster_budget_seconds_left{budget="a"}', values: 3600+0x90}
      - {series: 'muster_budget_spent_hours{budget="a"}', values: 90+0x90}
      - {series: 'muster_budget_limit_hours{budget="a"}', values: 100+0x90}
      - {series: muster_history_lost_runs, values: 0+0x70 1+0x19}
      - {series: 'muster_cluster_queue_stopped{cluster_queue="a"}', values: 0+0x90}
      - {series: 'muster_oldest_wait_seconds{cluster_queue="a", reason="WaitingForQuota"}', values: 90000+60x90}
      - {series: 'muster_misconfigured_workloads{reason="LocalQueueNotFound"}', values: 1+0x90}
      - {series: 'muster_deactivated_workloads{cluster_queue="a", reason="TimeLimit"}', values: 1+0x90}
      - {series: 'muster_oldest_unstarted_seconds{cluster_queue="a"}', values: 0+0x60 0+60x29}
      - {series: 'muster_gang_attempts_total{result="released"}', values: 0+1x90}
      - {series: 'muster_gang_attempts_total{result="rolled_back"}', values: 0+1x90}
    promql_expr_test:
      - eval_time: 90m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="MusterHasSeveralLeaders"}', value: 1}
          - {labels: '{alertname="MusterWritesFail"}', value: 1}
          - {labels: '{alertname="MusterIsThrottled"}', value: 1}
          - {labels: '{alertname="MusterWatchKeepsBreaking"}', value: 1}
          - {labels: '{alertname="MusterCertificateExpires"}', value: 1}
          - {labels: '{alertname="MusterClusterQueueInactive"}', value: 1}
          - {labels: '{alertname="MusterWorkIsMisconfigured"}', value: 1}
          - {labels: '{alertname="MusterWorkIsDeactivated"}', value: 1}
          - {labels: '{alertname="MusterWorkWaitsLong"}', value: 1}
          - {labels: '{alertname="MusterWorkDoesNotStart"}', value: 1}
          - {labels: '{alertname="MusterDrainOverdue"}', value: 1}
          - {labels: '{alertname="MusterGangsRollBack"}', value: 1}
          - {labels: '{alertname="MusterBudgetRunsOut"}', value: 1}
          - {labels: '{alertname="MusterHistoryIsNotStored"}', value: 1}
    alert_rule_test:
      - eval_time: 90m
        alertname: MusterWritesFail
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 25% of Muster's writes are throttled or fail.
              description: Look at the load and the health of the API server.
              runbook_url: docs/alerts.md#musterwritesfail
