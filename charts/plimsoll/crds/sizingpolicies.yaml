apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sizingpolicies.plimsoll.dev
spec:
  group: plimsoll.dev
  scope: Namespaced
  names:
    kind: SizingPolicy
    listKind: SizingPolicyList
    plural: sizingpolicies
    singular: sizingpolicy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Workloads, type: integer, jsonPath: .status.matched}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Problem, type: string, jsonPath: '.status.problems[0]'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The terms on which a team's pods are sized. Every field is optional.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                selector:
                  description: The pods that it applies to, by their labels. By default, all in its namespace.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 32
                      additionalProperties: {type: string, maxLength: 63}
                    matchExpressions:
                      type: array
                      maxItems: 16
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string, maxLength: 317}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            maxItems: 64
                            items: {type: string, maxLength: 63}
                containers:
                  description: Terms for up to 32 containers.
                  type: array
                  maxItems: 32
                  items:
                    type: object
                    properties:
                      name:
                        description: The name of a container, or `*` for all of them.
                        type: string
                        maxLength: 63
                        default: "*"
                      resources:
                        description: Which of `cpu` and `memory` may be sized. By default both, and `[]` means neither.
                        type: array
                        maxItems: 2
                        items: {type: string, enum: [cpu, memory]}
                      min:
                        description: The least `cpu` and `memory` to request. A container's limit still holds.
                        type: object
                        maxProperties: 2
                        # Untyped, so that 0.5 is accepted as a pod accepts it. Plimsoll checks the values.
                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                      max:
                        description: The most `cpu` and `memory` to request.
                        type: object
                        maxProperties: 2
                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                headroom:
                  description: The share that is added to the advice, from 0 to 4. With 0.2, requests are a fifth larger.
                  type: number
                include:
                  description: >-
                    Kinds of pod to size that are otherwise left as written:
                    `Guaranteed`, `MemoryAtLimit`, `DaemonSet` and `CustomOwner`.
                  type: array
                  maxItems: 4
                  items: {type: string, enum: [Guaranteed, MemoryAtLimit, DaemonSet, CustomOwner]}
                asWritten:
                  description: Up to 64 periods in which the pods have their written requests.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    properties:
                      from:
                        description: The written requests are back by this time. By default, at once.
                        type: string
                        format: date-time
                        maxLength: 40
                      until:
                        description: Sizing may begin again at this time. By default, never.
                        type: string
                        format: date-time
                        maxLength: 40
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                matched:
                  description: How many workloads it matches.
                  type: integer
                workloads:
                  description: The first 100 of them, such as `Deployment/web`.
                  type: array
                  maxItems: 100
                  items: {type: string}
                problems:
                  description: What is wrong with it, if anything.
                  type: array
                  maxItems: 20
                  items: {type: string}
                conditions:
                  description: While `Valid` is false, the workloads that it matches stay as written.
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
