{{- if .Values.sizing.enabled }}
# RBAC can only let the operator create, patch and delete any pod. This narrows each to what sizing does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-sizing
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: plimsoll
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:plimsoll-operator'
    - name: not-a-dry-run
      expression: "!request.dryRun"
  variables:
    - name: pod
      expression: "request.operation == 'DELETE' ? oldObject : object"
  validations:
    - expression: >-
        request.operation == 'UPDATE'
        || (request.namespace == '{{ .Release.Namespace }}'
        && variables.pod.spec.?priorityClassName.orValue('') == 'plimsoll-placeholder'
        && !variables.pod.spec.?automountServiceAccountToken.orValue(true)
        && variables.pod.spec.?volumes.orValue([]).all(volume, has(volume.emptyDir)))
      reason: Forbidden
      message: Plimsoll may create and delete no pod but its own placeholders.
    - expression: >-
        request.operation != 'UPDATE'
        || (object.spec == oldObject.spec
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences)
      reason: Forbidden
      message: Plimsoll may change nothing in a pod but its annotations, and its requests by a resize.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-sizing
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  policyName: plimsoll-sizing
  validationActions: [Deny]
{{- end }}
