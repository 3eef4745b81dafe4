{{- if .Values.quota.enabled }}
# Whoever holds `admin` or `edit` in a namespace can file requests there, but cannot write their status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-request-editor
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [plimsoll.dev]
    resources: [quotarequests]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-request-viewer
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [plimsoll.dev]
    resources: [quotarequests]
    verbs: [get, list, watch]
---
# Bind this cluster-wide to those who may see whole pools in `plimsoll quota status`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-pool-viewer
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  - apiGroups: [plimsoll.dev]
    resources: [quotapools, quotarequests]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, resourcequotas]
    verbs: [get, list]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
{{- end }}
