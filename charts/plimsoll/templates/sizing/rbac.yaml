{{- if .Values.sizing.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-sizing
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  # The operator writes status.sizing, and the extender the rest.
  - apiGroups: [plimsoll.dev]
    resources: [workloadprofiles]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods, nodes, resourcequotas]
    verbs: [list, watch]
  # To tell whether a pod would be replaced, and where its disks can go.
  - apiGroups: [""]
    resources: [pods, replicationcontrollers, persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, daemonsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To tell a team of each change, and to read why a controller could not create a sized pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
  # operator-policy.yaml narrows these to annotations, dry runs and placeholders.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, create]
  # The policy plimsoll-nudge narrows these to one annotation, which wakes a controller after a refusal.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, daemonsets]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [patch]
  # It owns the placeholders, so that none outlives sizing.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [plimsoll-placeholder]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-sizing
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-sizing}
subjects:
  - {kind: ServiceAccount, name: plimsoll-operator, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-sizing") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-sizing]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-usage, plimsoll-scheduler]
    verbs: [get]
  # operator-policy.yaml narrows this to placeholders.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
# The extender renews this Lease while it gets fresh usage. Once it lapses, no request is lowered.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-usage") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-usage]
    verbs: [create, patch]
{{- range $role, $account := dict "plimsoll-sizing" "plimsoll-operator" "plimsoll-usage" "plimsoll-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "plimsoll.metadata" (list $ $role) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
