groups:
  - name: plimsoll-sizing
    rules:
      - alert: PlimsollSizedPodsKilled
        expr: max(increase(plimsoll_sizing_memory_kills_total{sized="true"}[1h])) > 3
        labels: {severity: warning}
        annotations:
          summary: Sized pods keep running out of memory.
          description: Plimsoll raises their requests, but never a limit. Look for OOMKilled and Evicted pods.
      # The reason Room is of a pod that lacks only some of its margin.
      - alert: PlimsollPodWaitsForRoom
        expr: max by (namespace, reason) (plimsoll_sizing_longest_wait_seconds{reason!="Room"}) > 600
        labels: {severity: warning}
        annotations:
          summary: A pod in {{ $labels.namespace }} has waited over ten minutes for its room ({{ $labels.reason }}).
          description: Run plimsoll status, which names the pod and says what it waits for.
      - alert: PlimsollResizesFailing
        expr: sum(increase(plimsoll_sizing_resizes_total{result="failed"}[30m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing resizes.
          description: The operator's log names each pod and the reason.
      - alert: PlimsollSizingPaused
        expr: max(plimsoll_sizing_usage_fresh) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No fresh usage of pods is known, so no request is lowered.
          description: New pods come as written, and may need more nodes. Read the extender's log.
      - alert: PlimsollProfilesFailing
        expr: sum(rate(plimsoll_profile_writes_total{result="failed"}[15m])) > sum(rate(plimsoll_profile_writes_total{result="done"}[15m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Most writes of WorkloadProfiles fail, so pods are sized by old advice.
          description: Read the extender's log.
      - alert: PlimsollSizingModelRefused
        expr: max(plimsoll_sizing_model_refused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The sizing model cannot be loaded, so the last good one is in use.
          description: Mend its ConfigMap before an extender restarts. The extender's log says what is wrong.
