# The dashboard's panels, three to a row, with their queries by legend. templates/monitoring.yaml lays them out.
placement:
  - title: Pods scored
    unit: ops
    queries:
      "{{policy}}": sum by (policy) (rate(plimsoll_placement_decisions_total[$__rate_interval]))
      not scored: sum(rate(plimsoll_placement_abstentions_total[$__rate_interval]))
  - title: Hot nodes
    queries:
      over the hot line: max(plimsoll_placement_hot_nodes)
  - title: Nodes that stay hot
    unit: percentunit
    queries:
      "{{node}} {{resource}}": max by (node, resource) (plimsoll_rebalancing_hot_node_load)
  - title: Moves in the last hour
    queries:
      "{{outcome}}": sum by (outcome) (increase(plimsoll_rebalancing_moves_total[1h]))
  - title: Decisions given to the LPV expert
    unit: ops
    queries:
      "{{reason}}": sum by (reason) (rate(plimsoll_placement_fallbacks_total[$__rate_interval]))
  - title: Bindings, by whether the first choice won
    unit: ops
    queries:
      "{{choice}}": sum by (choice) (rate(plimsoll_placement_bindings_total[$__rate_interval]))
      avoidably hot: sum(rate(plimsoll_placement_avoidable_hot_bindings_total[$__rate_interval]))
  - title: Time to answer kube-scheduler
    unit: s
    queries:
      median: histogram_quantile(0.5, sum by (le) (rate(plimsoll_placement_request_seconds_bucket[$__rate_interval])))
      99th percentile: histogram_quantile(0.99, sum by (le) (rate(plimsoll_placement_request_seconds_bucket[$__rate_interval])))
  - title: Nodes, by their latest sample
    queries:
      "{{sample}}": max by (sample) (plimsoll_placement_nodes)
  - title: New pods, by routing outcome
    unit: ops
    queries:
      "{{outcome}}": sum by (outcome) (rate(plimsoll_routing_pods_total[$__rate_interval]))
  - title: Pods that the scheduler has not tried
    queries:
      untried: max(plimsoll_scheduler_untried_pods)
  - title: Pods that a kubelet turned away
    queries:
      in the last 15 minutes: max(increase(plimsoll_kubelet_rejections_total[15m]))
sizing:
  - title: Cores saved by sizing
    queries:
      written less present requests: max(plimsoll_sizing_saved_cores)
  - title: Memory saved by sizing
    unit: bytes
    queries:
      written less present requests: max(plimsoll_sizing_saved_memory_bytes)
  - title: Cores saved, top ten namespaces
    queries:
      "{{namespace}}": topk(10, max by (namespace) (plimsoll_sizing_namespace_saved_cores))
  - title: Memory saved, top ten namespaces
    unit: bytes
    queries:
      "{{namespace}}": topk(10, max by (namespace) (plimsoll_sizing_namespace_saved_memory_bytes))
  - title: Cores ready to be saved, top ten namespaces
    queries:
      "{{namespace}}": topk(10, max by (namespace) (plimsoll_sizing_namespace_ready_cores))
  - title: Cores held back, by reason
    queries:
      "{{reason}}": sum by (reason) (max by (namespace, reason) (plimsoll_sizing_namespace_held_back_cores))
  - title: Pods that wait for their room
    queries:
      "{{reason}}": sum by (reason) (plimsoll_sizing_waiting_pods)
      evicted in an hour: sum(increase(plimsoll_sizing_evictions_total[1h]))
  - title: Resizes and sized new pods, in an hour
    queries:
      "{{result}}": sum by (result) (increase(plimsoll_sizing_resizes_total[1h]))
      at admission: sum(increase(plimsoll_sizing_admissions_total{outcome="sized"}[1h]))
  - title: OOM kills and memory evictions, in an hour
    queries:
      "sized: {{sized}}": max by (sized) (increase(plimsoll_sizing_memory_kills_total[1h]))
  - title: Workload profiles
    queries:
      "{{state}}": max by (state) (plimsoll_profiles)
quota:
  - title: Charged, as a share of capacity
    unit: percentunit
    queries:
      "{{pool}} {{resource}}": max by (pool, resource) (plimsoll_quota_granted / plimsoll_quota_capacity)
  - title: Deployed, as a share of capacity
    unit: percentunit
    queries:
      "{{pool}} {{resource}}": max by (pool, resource) (plimsoll_quota_used / plimsoll_quota_capacity)
  - title: Relax factor
    queries:
      "{{pool}} {{resource}}": max by (pool, resource) (plimsoll_quota_relax_factor)
  - title: Requests
    queries:
      "{{pool}} {{phase}}": max by (pool, phase) (plimsoll_quota_requests)
  - title: Quota and use, in cores
    queries:
      firm: sum(plimsoll_quota_namespace_firm{resource="requests.cpu"})
      lent: sum(plimsoll_quota_namespace_lent{resource="requests.cpu"})
      requested: sum(plimsoll_quota_namespace_requested{resource="requests.cpu"})
      really used: sum(plimsoll_quota_namespace_used{resource="requests.cpu"})
      idle: sum(plimsoll_quota_namespace_idle{resource="requests.cpu"})
  - title: Quota and use of memory
    unit: bytes
    queries:
      firm: sum(plimsoll_quota_namespace_firm{resource="requests.memory"})
      lent: sum(plimsoll_quota_namespace_lent{resource="requests.memory"})
      requested: sum(plimsoll_quota_namespace_requested{resource="requests.memory"})
      really used: sum(plimsoll_quota_namespace_used{resource="requests.memory"})
      idle: sum(plimsoll_quota_namespace_idle{resource="requests.memory"})
  - title: Cores held and not really used, top ten namespaces
    queries:
      "{{namespace}}": topk(10, sum by (namespace) (plimsoll_quota_namespace_firm{resource="requests.cpu"}) + sum by (namespace) (plimsoll_quota_namespace_lent{resource="requests.cpu"}) - (sum by (namespace) (plimsoll_quota_namespace_used{resource="requests.cpu"}) or sum by (namespace) (plimsoll_quota_namespace_requested{resource="requests.cpu"})))
  - title: Cores on loan, top ten namespaces
    queries:
      "{{namespace}}": topk(10, sum by (namespace) (plimsoll_quota_namespace_lent{resource="requests.cpu"}) > 0)
  - title: Idle cores, by group
    queries:
      "{{group}}": sum by (group) (plimsoll_quota_namespace_idle{resource="requests.cpu"})
  - title: Longest wait for a full grant
    unit: s
    queries:
      "{{pool}}": max by (pool) (plimsoll_quota_longest_wait_seconds)
  - title: Time to answer a request
    unit: s
    queries:
      99th percentile: histogram_quantile(0.99, sum by (le) (rate(plimsoll_quota_decision_seconds_bucket[$__rate_interval])))
