{{- if .Values.sizing.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-sizing
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  - apiGroups: [plimsoll.dev]
    resources: [workloadprofiles]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
  # The pod itself is patched only to keep its written requests in an annotation.
  - apiGroups: [""]
    resources: [pods, pods/resize]
    verbs: [patch]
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
    resourceNames: [plimsoll-usage]
    verbs: [get]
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
