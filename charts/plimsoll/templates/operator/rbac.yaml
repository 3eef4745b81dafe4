{{- $issues := not .Values.certManager.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-operator") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-operator") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-operator, plimsoll-webhooks]
    verbs: [get, update]
  {{- if .Values.placement.enabled }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-scheduler]
    verbs: [get]
  {{- end }}
  {{- if $issues }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [plimsoll-webhook]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-operator") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll-operator}
subjects:
  - {kind: ServiceAccount, name: plimsoll-operator, namespace: {{ .Release.Namespace | quote }}}
{{- if or .Values.placement.enabled $issues }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-operator
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  {{- if $issues }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [plimsoll-routing, plimsoll-sizing, plimsoll-quota]
    verbs: [get, patch]
  {{- end }}
  {{- if .Values.placement.enabled }}
  # To count the pods that no scheduler has tried, and those that a kubelet turned away.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-operator
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-operator}
subjects:
  - {kind: ServiceAccount, name: plimsoll-operator, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
