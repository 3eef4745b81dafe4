{{- if .Values.quota.enabled }}
# The API server holds these rules itself, so they work while the operator is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-managed-quotas
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [resourcequotas]
        operations: [UPDATE, DELETE]
    objectSelector:
      matchLabels: {plimsoll.dev/managed: "true"}
  matchConditions:
    - name: not-plimsoll
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:plimsoll-operator'
  variables:
    - name: deleting
      expression: request.operation == 'DELETE'
    - name: namespaceEnding
      expression: has(namespaceObject.metadata.deletionTimestamp)
    - name: wasManual
      expression: oldObject.metadata.?annotations[?'plimsoll.dev/manual'].orValue('') == 'true'
    - name: manual
      expression: >-
        variables.deleting ? variables.wasManual
        : object.metadata.?annotations[?'plimsoll.dev/manual'].orValue('') == 'true'
    - name: edited
      expression: >-
        variables.deleting
        || object.?spec != oldObject.?spec
        || object.metadata.?labels[?'plimsoll.dev/managed'] != oldObject.metadata.?labels[?'plimsoll.dev/managed']
        || ['plimsoll.dev/revision', 'plimsoll.dev/granted', 'plimsoll.dev/lent', 'plimsoll.dev/before-override'].exists(key,
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
  validations:
    - expression: variables.namespaceEnding || !variables.edited || variables.manual
      reason: Forbidden
      message: >-
        Plimsoll manages this quota. Change the namespace's QuotaRequest, or add an override to its QuotaPool.
        To edit or delete it by hand, an admin first annotates it with plimsoll.dev/manual=true.
    - expression: >-
        variables.namespaceEnding
        || (!variables.edited && variables.manual == variables.wasManual)
        || authorizer.group('plimsoll.dev').resource('quotapools').check('update').allowed()
      reason: Forbidden
      message: >-
        Only an admin, who may update QuotaPools, can set plimsoll.dev/manual or change a managed quota by hand.
        File a QuotaRequest instead.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-managed-quotas
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  policyName: plimsoll-managed-quotas
  validationActions: [Deny]
---
# The webhook writes who asked. While it is down, nobody can put another's name there.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-requested-by
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [plimsoll.dev]
        apiVersions: ["*"]
        resources: [quotarequests]
        operations: [CREATE, UPDATE]
  variables:
    - name: name
      expression: object.metadata.?annotations[?'plimsoll.dev/requested-by']
    - name: unchanged
      expression: >-
        request.operation == 'UPDATE'
        && ['plimsoll.dev/requested-by', 'plimsoll.dev/requested-generation'].all(key,
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
  validations:
    - expression: variables.unchanged || variables.name.orValue(request.userInfo.username) == request.userInfo.username
      reason: Forbidden
      message: Plimsoll records who asked in the annotation plimsoll.dev/requested-by. Leave it out of the manifest.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-requested-by
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  policyName: plimsoll-requested-by
  validationActions: [Deny]
{{- end }}
