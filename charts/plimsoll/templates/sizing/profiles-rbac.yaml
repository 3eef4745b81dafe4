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
{{- if or .Values.placement.enabled .Values.sizing.enabled }}
---
# What decides whether a workload is sized: its namespace's label and LimitRanges, and an opt-out on its owner.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-surroundings
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, limitranges, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch]
  # A pod that its budget never lets go keeps enough for its peak.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-surroundings
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-surroundings}
subjects:
  {{- if .Values.placement.enabled }}
  - {kind: ServiceAccount, name: plimsoll-scheduler, namespace: {{ .Release.Namespace | quote }}}
  {{- end }}
  {{- if .Values.sizing.enabled }}
  - {kind: ServiceAccount, name: plimsoll-operator, namespace: {{ .Release.Namespace | quote }}}
  {{- end }}
{{- end }}
