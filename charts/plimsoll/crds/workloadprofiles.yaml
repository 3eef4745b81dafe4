apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadprofiles.plimsoll.dev
spec:
  group: plimsoll.dev
  scope: Namespaced
  names:
    kind: WorkloadProfile
    listKind: WorkloadProfileList
    plural: workloadprofiles
    singular: workloadprofile
  versions:
    - name: v1alpha1
      served: true
      storage: true
      # No status subresource: only Plimsoll writes these, and one write is cheaper than two.
      additionalPrinterColumns:
        - {name: Pods, type: integer, jsonPath: .status.pods}
        - {name: Written, type: string, jsonPath: .status.summary.written}
        - {name: Current, type: string, jsonPath: .status.summary.current}
        - {name: Used, type: string, jsonPath: .status.summary.used}
        - {name: Advised, type: string, jsonPath: .status.summary.advised}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Why-Not-Sized, type: string, jsonPath: .status.reason}
        - {name: Waiting, type: integer, jsonPath: .status.sizing.waitingPods}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: What one pod of a workload asks for, uses and should ask for. Only Plimsoll writes it.
          type: object
          required: [spec, status]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                workload:
                  description: Its kind and name.
                  type: object
                  properties: {kind: {type: string}, name: {type: string}}
                controller:
                  description: The object that makes its pods.
                  type: object
                  properties: {kind: {type: string}, name: {type: string}}
            status:
              type: object
              required: [state, pods, updatedAt]
              properties:
                state:
                  description: Learning advice is not applied. Stale and Changed advice only raises.
                  type: string
                  enum: [Learning, Ready, Stale, Changed]
                reason:
                  description: The first of `reasons`, or Restoring while pods wait for their written requests.
                  type: string
                reasons:
                  description: Every reason why the advice is not fully applied, the longest lasting first.
                  type: array
                  items: {type: string}
                message: {type: string}
                pods: {type: integer}
                zones:
                  description: The number of zones that its pods run in.
                  type: integer
                labelled:
                  description: Whether its namespace is labelled for sizing.
                  type: boolean
                observedSeconds: {type: integer}
                updatedAt: {type: string, format: date-time}
                summary:
                  type: object
                  additionalProperties: {type: string}
                containers:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      sidecar: {type: boolean}
                      pods:
                        description: The number of pods that have this container.
                        type: integer
                      written: {type: object, additionalProperties: {type: string}}
                      limit: {type: object, additionalProperties: {type: string}}
                      current:
                        description: What its pods request now, as a mean.
                        type: object
                        additionalProperties: {type: string}
                      used:
                        description: Mean CPU and peak memory.
                        type: object
                        additionalProperties: {type: string}
                      advised:
                        description: Before limits, LimitRanges and quotas are applied.
                        type: object
                        additionalProperties: {type: string}
                      planned:
                        description: What its pods would request once every passing reason has passed, as a mean.
                        type: object
                        additionalProperties: {type: string}
                      reasons:
                        description: What set the planned request of each resource.
                        type: object
                        additionalProperties: {type: string}
                      weekly:
                        description: A request that suits every replica at every hour. It is absent until a week has been seen.
                        type: object
                        additionalProperties: {type: string}
                      kills:
                        description: How often it was killed for memory in the last eight days.
                        type: integer
                      throttled:
                        description: The share of recent time in which its CPU limit held it back.
                        type: number
                      kept:
                        description: The resources that stay as written.
                        type: array
                        items: {type: string}
                initContainers:
                  description: The init containers that run to their end. They are never sized.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      written: {type: object, additionalProperties: {type: string}}
                overhead: {type: object, additionalProperties: {type: string}}
                totals:
                  description: Requests summed over all pods, with their init containers and overhead.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    written: {type: object, additionalProperties: {type: string}}
                    current: {type: object, additionalProperties: {type: string}}
                    planned: {type: object, additionalProperties: {type: string}}
                week:
                  description: The hours seen in the last week, the peak use of all replicas together, and the most replicas.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    hours: {type: integer}
                    peak: {type: object, additionalProperties: {type: string}}
                    mostReplicas: {type: integer}
                sizing:
                  description: What the operator has done and is waiting for. The extender writes all other fields.
                  type: object
                  properties:
                    sized:
                      description: Whether any of its pods is sized.
                      type: boolean
                    pinned:
                      description: Why its pods could not be replaced, so that they keep enough for their peak.
                      type: string
                    waitingPods:
                      description: The number of pods that should hold more than they do.
                      type: integer
                    waiting:
                      description: The 20 pods that have waited longest, and what each waits for.
                      type: array
                      maxItems: 20
                      items:
                        type: object
                        required: [pod, reason, since]
                        properties:
                          pod: {type: string}
                          reason: {type: string}
                          message: {type: string, maxLength: 2000}
                          since: {type: string, format: date-time}
                          current: {type: object, additionalProperties: {type: string}}
                          wanted: {type: object, additionalProperties: {type: string}}
                    asWritten:
                      description: A refusal or a loop of replacements, which keeps its pods as written until the time given.
                      type: object
                      required: [reason, since, until]
                      properties:
                        reason: {type: string, enum: [Refused, Replaced]}
                        message: {type: string, maxLength: 2000}
                        until: {type: string, format: date-time}
                        since: {type: string, format: date-time}
                    changes:
                      description: The last 10 changes of size, oldest first, each with the old size, the new one and the reason.
                      type: array
                      maxItems: 10
                      items:
                        type: object
                        required: [time, container]
                        properties:
                          time: {type: string, format: date-time}
                          container: {type: string}
                          from: {type: object, additionalProperties: {type: string}}
                          to: {type: object, additionalProperties: {type: string}}
                          reason: {type: string}
                          message: {type: string, maxLength: 2000}
                needs:
                  description: What the operator plans sizes from. Its format is internal.
                  type: string
                learned:
                  description: The history that a restarted extender carries on from. Its format is internal.
                  type: string
