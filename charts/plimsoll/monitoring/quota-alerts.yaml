groups:
  - name: plimsoll-quota
    rules:
      - alert: PlimsollQuotaNoLeader
        expr: absent(plimsoll_operator_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No operator leads, so QuotaRequests are not answered.
          description: Quotas stay as they are, and are still enforced. Check the Deployment plimsoll-operator.
      - alert: PlimsollQuotaPoolStalled
        expr: time() - max by (pool) (plimsoll_quota_last_round_timestamp_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.pool }} has had no round for minutes.
          description: See the pool's conditions, and the log of the leading operator.
      - alert: PlimsollQuotaRoundsFailing
        expr: sum by (pool) (increase(plimsoll_quota_round_failures_total[2m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rounds in the pool {{ $labels.pool }} keep failing, so no request or override is acted on.
          description: The pool's Ready condition, and the log of the leading operator, say why.
      - alert: PlimsollQuotaWritesFailing
        expr: sum by (pool) (increase(plimsoll_quota_write_failures_total[10m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Grants in the pool {{ $labels.pool }} do not reach their ResourceQuotas.
          description: See the Enforced condition of the pool's QuotaRequests.
      - alert: PlimsollQuotaPoolOverrun
        expr: max by (pool, resource) (plimsoll_quota_used) > max by (pool, resource) (plimsoll_quota_capacity)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Teams in the pool {{ $labels.pool }} have deployed more {{ $labels.resource }} than it has.
          description: Some of their pods cannot be scheduled. Add nodes, or lower relaxFactor.max.
      - alert: PlimsollQuotaModelRefused
        expr: max(increase(plimsoll_quota_model_reloads_total{result="refused"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The operator refused a new model, and keeps the last one.
          description: Its log says why. Mend the ConfigMap in quota.model.configMap.
