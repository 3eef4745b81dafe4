{{- if .Values.quota.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-quota
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  - apiGroups: [plimsoll.dev]
    resources: [quotapools, quotarequests]
    verbs: [get, list, watch]
  - apiGroups: [plimsoll.dev]
    resources: [quotapools/status, quotarequests/status]
    verbs: [update]
  # Never delete: a namespace without its quota is unlimited.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [namespaces, nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  # The admission policies in operator-policy.yaml narrow each patch below to one label or annotation.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [patch]
  {{- if .Values.quota.nudge }}
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, daemonsets]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-quota
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-quota}
subjects:
  - {kind: ServiceAccount, name: plimsoll-operator, namespace: {{ .Release.Namespace | quote }}}
---
# Each pool's credit scores and history are in a ConfigMap here, out of the tenants' reach.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-quota") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-quota") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll-quota}
subjects:
  - {kind: ServiceAccount, name: plimsoll-operator, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
