apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quotapools.plimsoll.dev
spec:
  group: plimsoll.dev
  scope: Cluster
  names:
    kind: QuotaPool
    listKind: QuotaPoolList
    plural: quotapools
    singular: quotapool
    categories: [plimsoll]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Capacity, type: string, jsonPath: .status.summary.capacity}
        - {name: Charged, type: string, jsonPath: .status.summary.granted}
        - {name: Used, type: string, jsonPath: .status.summary.used}
        - {name: Relax Factor, type: string, jsonPath: .status.summary.relaxFactor}
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Lent, type: string, jsonPath: .status.summary.lent}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Capacity that a set of namespaces shares, and the rules by which Plimsoll grants it.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [namespaceSelector]
              properties:
                namespaceSelector:
                  description: The namespaces that share the pool. A label selector, or a map of labels. `{}` takes all.
                  type: object
                  x-kubernetes-map-type: atomic
                  # A plain map of labels works too. Pruned, it would select everything.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                nodeSelector:
                  description: >-
                    The nodes whose allocatable, less what pods outside the pool request, is the capacity.
                    By default, every node.
                  type: object
                  x-kubernetes-map-type: atomic
                  # A plain map of labels works too. Pruned, it would select everything.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                tolerations:
                  description: Taints whose nodes count. Others count only for GPUs, or if nodeSelector picks them.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    properties:
                      key: {type: string}
                      operator: {type: string, enum: [Equal, Exists]}
                      value: {type: string}
                      effect: {type: string, enum: ["", NoSchedule, PreferNoSchedule, NoExecute]}
                karpenterNodePools:
                  description: The limits of these NodePools replace the nodes' capacity.
                  type: array
                  maxItems: 64
                  items: {type: string, maxLength: 253}
                capacity:
                  description: Replaces any other capacity for these keys. Set it under Cluster Autoscaler.
                  type: object
                  maxProperties: 64
                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                maxGranted:
                  description: An absolute ceiling on the pool's charge, whatever the relax factor.
                  type: object
                  maxProperties: 64
                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                relaxFactor:
                  description: >-
                    Bounds on how far the pool is overcommitted: 1 to 3 by default. They apply to CPU and
                    memory. Every other resource stays at 1 unless it is listed under `resources`.
                  type: object
                  properties:
                    min: {type: number, minimum: 0.1, maximum: 100}
                    max: {type: number, minimum: 0.1, maximum: 100}
                    resources:
                      description: Bounds for single resources, by quota key.
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: object
                        properties:
                          min: {type: number, minimum: 0.1, maximum: 100}
                          max: {type: number, minimum: 0.1, maximum: 100}
                perNamespace:
                  type: object
                  properties:
                    min:
                      description: The basic share, granted before anything else. By default capacity / (4 x teams).
                      type: object
                      maxProperties: 64
                      additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                    max:
                      description: The most that one namespace is granted and lent. It lowers no firm quota.
                      type: object
                      maxProperties: 64
                      additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                lending:
                  type: object
                  properties:
                    enabled:
                      description: Lend what a refused pod needs or more, if room allows.
                      type: boolean
                      default: true
                    idleFor:
                      description: A loan follows use down after this long.
                      type: string
                      default: 1h
                      maxLength: 32
                      pattern: '^([0-9]+(\.[0-9]+)?[smhd])+$'
                    aboveAsk:
                      description: 0.5 lends up to 1.5 times the ask.
                      type: number
                      default: 0
                      minimum: 0
                      maximum: 100
                groups:
                  description: Sets of namespaces. A namespace is in the first group that selects it.
                  type: array
                  maxItems: 500
                  items:
                    type: object
                    required: [name]
                    # A schema cannot recurse, so Plimsoll checks the selector and the groups within.
                    properties:
                      name: {type: string, maxLength: 63}
                      namespaceSelector:
                        description: Optional in a group that has groups.
                        type: object
                        x-kubernetes-map-type: atomic
                        x-kubernetes-preserve-unknown-fields: true
                      guaranteed:
                        description: Granted when asked, before all else. Others may only borrow it.
                        type: object
                        maxProperties: 64
                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                      max:
                        description: The most that the group is granted and lent.
                        type: object
                        maxProperties: 64
                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                      weight:
                        description: Its share of scarce room, and of basic shares. By default 1.
                        type: number
                        minimum: 0.001
                        maximum: 1000
                      groups:
                        description: Groups within this one, with the same fields, up to 8 deep.
                        type: array
                        maxItems: 500
                        items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                reclaim:
                  type: object
                  properties:
                    enabled:
                      description: Take back firm quota that stayed idle for `idleFor`.
                      type: boolean
                      default: false
                    idleFor:
                      description: A duration such as 90m, 6h or 2d.
                      type: string
                      default: 6h
                      maxLength: 32
                      pattern: '^([0-9]+(\.[0-9]+)?[smhd])+$'
                overrides:
                  description: Quota that an admin gives at once, above every limit, until a set time. The last for a key wins.
                  type: array
                  maxItems: 256
                  items:
                    type: object
                    required: [namespace, hard, until]
                    properties:
                      namespace: {type: string, maxLength: 63}
                      hard:
                        type: object
                        maxProperties: 64
                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                      until: {type: string, format: date-time}
                      reason: {type: string, maxLength: 256}
                policy:
                  description: MASP (learnt), Rule (fixed) or MaxMin (equal shares at relaxFactor.min). Each falls back to the next.
                  type: string
                  enum: [MASP, Rule, MaxMin]
                  default: MASP
                mode:
                  description: Recommend decides and reports, and changes no quota.
                  type: string
                  enum: [Enforce, Recommend]
                  default: Enforce
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                capacity:
                  type: object
                  additionalProperties: {type: string}
                ceiling:
                  description: Relax factor x capacity, or maxGranted if that is lower.
                  type: object
                  additionalProperties: {type: string}
                granted:
                  description: The pool's charge. Each namespace is charged the larger of its quota, with its loan, and its use.
                  type: object
                  additionalProperties: {type: string}
                lent:
                  description: The part of the charge that is on loan.
                  type: object
                  additionalProperties: {type: string}
                used:
                  description: What the pool's pods request.
                  type: object
                  additionalProperties: {type: string}
                leftOut:
                  description: The nodes and NodePools that add no capacity, and why.
                  type: array
                  items: {type: string}
                groups:
                  description: Each group's charge, loans and use.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      namespaces: {type: integer}
                      granted: {type: object, additionalProperties: {type: string}}
                      lent: {type: object, additionalProperties: {type: string}}
                      used: {type: object, additionalProperties: {type: string}}
                relaxFactor:
                  type: object
                  additionalProperties: {type: number}
                policy:
                  description: The policy that is deciding.
                  type: string
                summary:
                  description: The columns of `kubectl get`.
                  type: object
                  properties:
                    capacity: {type: string}
                    granted: {type: string}
                    lent: {type: string}
                    used: {type: string}
                    relaxFactor: {type: string}
                ledger:
                  description: The operator's own record, which makes each grant count once.
                  type: object
                  properties:
                    holder:
                      description: The replica that decides for this pool.
                      type: string
                    revision: {type: integer, format: int64}
                    reservations:
                      description: Writes to ResourceQuotas that are decided, and may not have landed yet.
                      type: array
                      items:
                        type: object
                        required: [namespace, quotaName, hard]
                        properties:
                          namespace: {type: string}
                          quotaName: {type: string}
                          create: {type: boolean}
                          hard:
                            type: object
                            additionalProperties: {type: string}
                conditions:
                  description: Ready, Conflict, OverCeiling and Exhausted.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
