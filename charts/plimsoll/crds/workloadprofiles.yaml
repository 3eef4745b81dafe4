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
        - {name: Used, type: string, jsonPath: .status.summary.used}
        - {name: Advised, type: string, jsonPath: .status.summary.advised}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Why-Not-Sized, type: string, jsonPath: .status.reason}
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
                  description: The first reason why the advice is not fully applied.
                  type: string
                message: {type: string}
                pods: {type: integer}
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
                      written: {type: object, additionalProperties: {type: string}}
                      limit: {type: object, additionalProperties: {type: string}}
                      used:
                        description: Mean CPU and peak memory.
                        type: object
                        additionalProperties: {type: string}
                      advised:
                        description: Before limits, LimitRanges and quotas are applied.
                        type: object
                        additionalProperties: {type: string}
                      kept:
                        description: The resources that stay as written.
                        type: array
                        items: {type: string}
                learned:
                  description: What a restarted extender carries on from.
                  type: string
