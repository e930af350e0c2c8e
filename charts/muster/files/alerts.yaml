groups:
  - name: muster
    rules:
      - alert: MusterHasNoLeader
        expr: absent(muster_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Muster leads, so no queued work starts.
          description: Look at the pods of the Deployment muster, and at the Lease of that name.
          runbook_url: docs/alerts.md#musterhasnoleader
      - alert: MusterHasSeveralLeaders
        expr: sum(muster_leader) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Several processes of Muster lead, and hand out the same quota.
          description: Stop the one that runs with --leader-elect=false or with another --namespace.
          runbook_url: docs/alerts.md#musterhasseveralleaders
      - alert: MusterWritesFail
        # A stale write lost an ordinary race, and a refused one is usually a tenant's mistake.
        expr: |
          sum(rate(muster_api_writes_total{result=~"throttled|unknown"}[5m]))
            / sum(rate(muster_api_writes_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of Muster's writes are throttled or fail."
          description: Look at the load and the health of the API server.
          runbook_url: docs/alerts.md#musterwritesfail
      - alert: MusterIsThrottled
        # It narrows its requests until few are refused, so their share says little.
        expr: sum(increase(muster_api_throttled_requests_total[5m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps throttling Muster, so work starts more slowly.
          description: Give the priority level that its ServiceAccount falls under more seats.
          runbook_url: docs/alerts.md#musteristhrottled
      - alert: MusterWatchKeepsBreaking
        expr: sum by (resource) (increase(muster_watch_errors_total[5m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Muster cannot follow {{ $labels.resource }}, and decides from an old view of them."
          description: Its log has the error.
          runbook_url: docs/alerts.md#musterwatchkeepsbreaking
      - alert: MusterCertificateExpires
        expr: min(muster_webhook_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: The webhook's certificate expires within a week, and then no queued work can be created.
          description: Muster's log says why it cannot renew the Secret muster-webhook.
          runbook_url: docs/alerts.md#mustercertificateexpires
      - alert: MusterClusterQueueInactive
        expr: |
          max by (cluster_queue) (kueue_cluster_queue_status{status="pending"}) == 1
            and sum by (cluster_queue) (kueue_pending_workloads) > 0
            unless max by (cluster_queue) (muster_cluster_queue_stopped) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "ClusterQueue {{ $labels.cluster_queue }} is inactive, and work waits in it."
          description: Its condition Active has the cause.
          runbook_url: docs/alerts.md#musterclusterqueueinactive
      - alert: MusterWorkIsMisconfigured
        expr: sum by (cluster_queue, reason) (muster_misconfigured_workloads) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Work waits as {{ $labels.reason }}, and will not start until something is edited."
          description: The Events of that work have the cause.
          runbook_url: docs/alerts.md#musterworkismisconfigured
      - alert: MusterWorkIsDeactivated
        expr: sum by (cluster_queue, reason) (muster_deactivated_workloads{reason!="Requested"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Work of ClusterQueue {{ $labels.cluster_queue }} was deactivated ({{ $labels.reason }}), and has not ended."
          description: Activate it again, or delete it.
          runbook_url: docs/alerts.md#musterworkisdeactivated
      - alert: MusterWorkWaitsLong
        # A hold and a spent Budget are meant to keep work waiting.
        expr: |
          max by (cluster_queue, reason) (muster_oldest_wait_seconds{reason=~"WaitingFor.*|TopologyPlacementFailed|UnsatisfiedAdmissionChecks", reason!="WaitingForBudget"}) > 86400
            unless on (cluster_queue) muster_cluster_queue_stopped == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Work has waited in ClusterQueue {{ $labels.cluster_queue }} for over a day, now as {{ $labels.reason }}."
          description: "`muster explain` says what would start it."
          runbook_url: docs/alerts.md#musterworkwaitslong
      - alert: MusterWorkDoesNotStart
        expr: max by (cluster_queue) (muster_oldest_unstarted_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Admitted work holds quota of ClusterQueue {{ $labels.cluster_queue }}, and its pods have not started for 20 minutes."
          description: Look at the Events of its pods.
          runbook_url: docs/alerts.md#musterworkdoesnotstart
      - alert: MusterDrainOverdue
        expr: sum by (cluster_queue) (muster_overdue_workloads) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pods that should have stopped hold quota of ClusterQueue {{ $labels.cluster_queue }}."
          description: The condition muster.dev/DrainOverdue of their Workload names one. Look at its node.
          runbook_url: docs/alerts.md#musterdrainoverdue
      - alert: MusterGangsRollBack
        expr: |
          sum(increase(muster_gang_attempts_total{result="rolled_back"}[30m])) > 5
            and sum(increase(muster_gang_attempts_total{result="rolled_back"}[30m]))
              > 0.5 * sum(increase(muster_gang_attempts_total{result="released"}[30m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most starts of gangs are rolled back.
          description: The Warning Events of their PodGroups and Workloads have the cause.
          runbook_url: docs/alerts.md#mustergangsrollback
      - alert: MusterBudgetRunsOut
        # The share keeps a short burst early in a period from warning anybody.
        expr: |
          muster_budget_seconds_left > 0 < 86400
            and muster_budget_spent_hours > 0.75 * muster_budget_limit_hours
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Budget {{ $labels.budget }} runs out of {{ $labels.resource }} within a day, before its refill."
          description: Raise its limit, or tell its users. `muster usage` shows who has spent it.
          runbook_url: docs/alerts.md#musterbudgetrunsout
      - alert: MusterHistoryIsNotStored
        expr: muster_history_unstored_runs > 1000 or delta(muster_history_lost_runs[1h]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Muster cannot store the record of runs.
          description: Its log says why a RunBatch is refused.
          runbook_url: docs/alerts.md#musterhistoryisnotstored
