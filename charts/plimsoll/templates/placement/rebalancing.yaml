{{- if eq (toString .Values.rebalancing.mode) "evict" }}
{{- if or (not .Values.placement.enabled) .Values.placement.shadow }}
{{- fail "rebalancing.mode=evict needs placement.enabled without placement.shadow, to steer each replacement." }}
{{- end }}
# The extenders keep their journal of moves here. An upgrade leaves its data alone.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-moves") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-moves") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [plimsoll-moves]
    verbs: [get, patch]
  # To move no pod while the operator is down.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-webhooks]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-moves") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll-moves}
subjects:
  - {kind: ServiceAccount, name: plimsoll-scheduler, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-moves
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To move no pod whose replacement a quota would refuse.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-moves
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-moves}
subjects:
  - {kind: ServiceAccount, name: plimsoll-scheduler, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
