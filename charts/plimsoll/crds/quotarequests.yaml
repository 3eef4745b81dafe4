apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quotarequests.plimsoll.dev
spec:
  group: plimsoll.dev
  scope: Namespaced
  names:
    kind: QuotaRequest
    listKind: QuotaRequestList
    plural: quotarequests
    singular: quotarequest
    categories: [plimsoll]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Asked, type: string, jsonPath: .status.summary.asked}
        - {name: Granted, type: string, jsonPath: .status.summary.granted}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Enforced, type: string, jsonPath: '.status.conditions[?(@.type=="Enforced")].status'}
        - {name: Lent, type: string, jsonPath: .status.summary.lent}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Pool, type: string, jsonPath: .status.pool, priority: 1}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: A team's standing request for quota. Plimsoll answers it by writing a ResourceQuota.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [hard]
              properties:
                hard:
                  description: The whole quota wanted, not an increment, with up to 64 keys of a ResourceQuota.
                  type: object
                  minProperties: 1
                  maxProperties: 64
                  # Untyped, so that 0.5 is accepted as a ResourceQuota accepts it. Plimsoll checks the values.
                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                quotaName:
                  description: The ResourceQuota to create or adopt. By default, the name of this request.
                  type: string
                  maxLength: 253
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
            status:
              type: object
              properties:
                phase:
                  description: Granted, PartiallyGranted, Waiting (nothing yet) or Rejected.
                  type: string
                  enum: [Granted, PartiallyGranted, Waiting, Rejected]
                granted:
                  description: Firm quota. Under a pool in Recommend mode, what would be.
                  type: object
                  additionalProperties: {type: string}
                lent:
                  description: A loan on top. The ResourceQuota holds the sum.
                  type: object
                  additionalProperties: {type: string}
                refusals:
                  description: Pods and volume claims that the quota refused, until they are let in.
                  type: array
                  maxItems: 8
                  items:
                    type: object
                    required: [kind, name, requested, time]
                    properties:
                      kind: {type: string}
                      name: {type: string}
                      requested: {type: object, additionalProperties: {type: string}}
                      time: {type: string, format: date-time}
                message:
                  description: What the team has, what it waits for, and what it can do.
                  type: string
                pool:
                  description: The QuotaPool that answers this request.
                  type: string
                satisfactionRatio:
                  description: The smallest share of the ask that was granted, from 0 to 1.
                  type: number
                creditScore:
                  description: A decayed record of how much of its quota the namespace deployed, from 0 to 1.
                  type: number
                requestedBy:
                  description: Who last changed the spec. If the webhook was down, only their tool is known.
                  type: string
                observedGeneration: {type: integer, format: int64}
                summary:
                  description: The columns of `kubectl get`.
                  type: object
                  properties:
                    asked: {type: string}
                    granted: {type: string}
                    lent: {type: string}
                applied:
                  description: The ResourceQuota as Plimsoll last left it. A lost quota is restored from this.
                  type: object
                  properties:
                    quotaName: {type: string}
                    hard:
                      type: object
                      additionalProperties: {type: string}
                decisions:
                  description: The last ten decisions, oldest first.
                  type: array
                  maxItems: 10
                  items:
                    type: object
                    properties:
                      time: {type: string, format: date-time}
                      generation: {type: integer, format: int64}
                      phase: {type: string}
                      reason: {type: string}
                      asked: {type: string}
                      granted: {type: string}
                      requestedBy: {type: string}
                conditions:
                  description: Granted and Enforced, and Conflict while several pools select the namespace.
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
