{{- if .Values.placement.enabled }}
# The extender publishes a profile of every workload, whether or not sizing is on.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-profiles
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  - apiGroups: [plimsoll.dev]
    resources: [workloadprofiles]
    verbs: [list, watch, create, patch, delete]
  # To say why a workload is not sized.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
  # To tell a deleted workload from one that has no pods at present.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-profiles
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-profiles}
subjects:
  - {kind: ServiceAccount, name: plimsoll-scheduler, namespace: {{ .Release.Namespace | quote }}}
---
# Whoever holds `view`, `edit` or `admin` in a namespace can read its profiles. None of them can write one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-profile-viewer
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [plimsoll.dev]
    resources: [workloadprofiles]
    verbs: [get, list, watch]
{{- end }}
