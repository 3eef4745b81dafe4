groups:
  - name: plimsoll-placement
    rules:
      - alert: PlimsollPodsUntried
        expr: max(plimsoll_scheduler_untried_age_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Pods are waiting for Plimsoll's scheduler, which has not tried them.
          description: They have no event, so no autoscaler reacts. Check the Deployment plimsoll-scheduler.
      - alert: PlimsollRoutingStopped
        expr: min(plimsoll_routing_active) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The Lease of Plimsoll's scheduler is stale, so new pods go to the default scheduler.
          description: Check the Deployment plimsoll-scheduler, and the operator's log.
      - alert: PlimsollKubeletRejections
        expr: max(increase(plimsoll_kubelet_rejections_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A kubelet had no room for a pod that was bound to it.
          description: >-
            Two schedulers may have booked the same room. Set placement.routing.allNamespaces or
            placement.routing.nodePool, so that each node has one scheduler.
      - alert: PlimsollVersionSkew
        expr: max(abs(plimsoll_scheduler_version_skew)) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Plimsoll's kube-scheduler and the API server are of different minor versions.
          description: Run helm upgrade, which takes the cluster's version unless placement.scheduler.image.tag is set.
      - alert: PlimsollExtenderDown
        expr: absent(plimsoll_placement_pods)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No extender is being scraped.
          description: If none is running, pods are placed by their requests alone.
      - alert: PlimsollNotScoring
        expr: >-
          sum(rate(plimsoll_placement_abstentions_total[10m]))
          > 0.1 * sum(rate(plimsoll_placement_decisions_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The extender leaves many pods to kube-scheduler's own scores.
          description: See the reason label of plimsoll_placement_abstentions_total, and the extender's log.
      - alert: PlimsollUsageStale
        expr: >-
          max(sum by (instance) (plimsoll_placement_nodes{sample!="fresh"})
          / sum by (instance) (plimsoll_placement_nodes)) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most nodes have no fresh sample of usage, so their load is only estimated.
          description: Check metrics-server, or the Prometheus in placement.prometheus.url.
      - alert: PlimsollWatchStale
        expr: max(plimsoll_placement_watch_age_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An extender has lost sight of the cluster's pods or nodes.
          description: Its log says why the API server does not answer.
      - alert: PlimsollPlacementFallingBack
        expr: >-
          sum(rate(plimsoll_placement_fallbacks_total[1h]))
          > 0.5 * sum(rate(plimsoll_placement_decisions_total[1h]))
        for: 6h
        labels: {severity: info}
        annotations:
          summary: The guard gives most decisions to the LPV expert.
          description: The cluster may be unlike what the model was trained on. Fine-tune it on a recorded trace.
      - alert: PlimsollPlacementModelRefused
        expr: max(plimsoll_placement_model_refused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The extender refused a new model, and keeps the last one.
          description: Its log says why. Mend the ConfigMap in placement.model.configMap.
      - alert: PlimsollNodeHot
        expr: max by (node) (plimsoll_rebalancing_hot_node_load)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} stays hot.
          description: kubectl describe node {{ $labels.node }} shows which pods cause it, and why none is moved.
      - alert: PlimsollMovesStopped
        expr: >-
          max(plimsoll_rebalancing_paused{reason!="stale"}) == 1
          or max(rate(plimsoll_rebalancing_errors_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Moves did not help, replacements did not become ready, or the extender cannot do its part.
          description: See the Events with the reason MoveFailed, and the extender's log.
