{{- if .Values.placement.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-scheduler") | nindent 2 }}
---
# What the extender reads beyond what any scheduler may.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-extender
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [get, list]
  {{- if eq .Values.placement.goal "pack" }}
  # To follow Karpenter's plan for the pods of a node that it drains.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  {{- end }}
{{- /* The cluster's own scheduler roles follow its version, where copies of them would go stale. */}}
{{- range $name, $role := dict "plimsoll-scheduler" "system:kube-scheduler" "plimsoll-volume-scheduler" "system:volume-scheduler" "plimsoll-extender" "plimsoll-extender" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "plimsoll.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role | quote }}}
subjects:
  - {kind: ServiceAccount, name: plimsoll-scheduler, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-scheduler-authentication
  namespace: kube-system
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: plimsoll-scheduler, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-scheduler") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-scheduler, plimsoll-extender]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-scheduler") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll-scheduler}
subjects:
  - {kind: ServiceAccount, name: plimsoll-scheduler, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
