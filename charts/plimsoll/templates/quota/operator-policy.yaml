{{/* RBAC can only let the operator patch whole objects. These narrow that to one label and one annotation. */}}
{{- $policies := dict }}
{{- if .Values.quota.enabled }}
{{- $_ := set $policies "plimsoll-pooled-label" (dict "free" "labels" "fixed" "annotations" "key" "plimsoll.dev/pooled") }}
{{- end }}
{{- if or (and .Values.quota.enabled .Values.quota.nudge) .Values.sizing.enabled }}
{{- $_ := set $policies "plimsoll-nudge" (dict "free" "annotations" "fixed" "labels" "key" "plimsoll.dev/nudged") }}
{{- end }}
{{- range $name, $policy := $policies }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "plimsoll.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- if eq $name "plimsoll-nudge" }}
      - {apiGroups: [apps], apiVersions: [v1], resources: [replicasets, statefulsets, daemonsets], operations: [UPDATE]}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE]}
      {{- else }}
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [UPDATE]}
      {{- end }}
  matchConditions:
    - name: plimsoll
      expression: request.userInfo.username == 'system:serviceaccount:{{ $.Release.Namespace }}:plimsoll-operator'
  variables:
    - name: now
      expression: object.metadata.?{{ $policy.free }}.orValue({})
    - name: was
      expression: oldObject.metadata.?{{ $policy.free }}.orValue({})
  validations:
    {{- if eq $name "plimsoll-nudge" }}
    - expression: >-
        namespaceObject.metadata.?labels[?'plimsoll.dev/pooled'].orValue('') == 'true'
        || namespaceObject.metadata.?labels[?'plimsoll.dev/sizing'].orValue('') == 'enabled'
      reason: Forbidden
      message: Plimsoll may nudge workloads only in the namespaces of a QuotaPool, or those that it sizes.
    {{- end }}
    - expression: >-
        object.spec == oldObject.spec
        && object.metadata.?{{ $policy.fixed }} == oldObject.metadata.?{{ $policy.fixed }}
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && object.metadata.?generateName == oldObject.metadata.?generateName
        && variables.now.all(key, key == '{{ $policy.key }}' || (key in variables.was && variables.was[key] == variables.now[key]))
        && variables.was.all(key, key == '{{ $policy.key }}' || key in variables.now)
      reason: Forbidden
      message: Plimsoll may change nothing here but {{ $policy.key }}.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "plimsoll.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
