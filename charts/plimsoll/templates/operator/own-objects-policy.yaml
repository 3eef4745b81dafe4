# RBAC cannot limit `create` to some names, nor match a name by its start. So without this, the operator
# could rewrite the scheduler's configuration, a model or a pause, or create the scheduler's Lease.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-own-objects
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE]}
  matchConditions:
    - name: plimsoll
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:plimsoll-operator'
  validations:
    - expression: request.resource.resource != 'configmaps' || object.metadata.name.startsWith('plimsoll-pool-')
      reason: Forbidden
      message: Plimsoll's operator may write no ConfigMap but the history of a pool.
    - expression: >-
        request.resource.resource != 'leases'
        || object.metadata.name in ['plimsoll-operator', 'plimsoll-sizing', 'plimsoll-webhooks']
      reason: Forbidden
      message: Plimsoll's operator may create no Lease but its own.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-own-objects
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  policyName: plimsoll-own-objects
  validationActions: [Deny]
