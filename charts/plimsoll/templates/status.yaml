{{- $placing := .Values.placement.enabled }}
# What `plimsoll status` says is switched on. The services do not read it.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-settings") | nindent 2 }}
data:
  version: {{ .Chart.AppVersion | quote }}
  placement: {{ ternary "on" "off" $placing | quote }}
  routing: {{ include "plimsoll.routes" . | empty | ternary "off" (ternary "all" "labelled" .Values.placement.routing.allNamespaces) | quote }}
  goal: {{ .Values.placement.goal | quote }}
  rebalancing: {{ ternary (.Values.rebalancing.mode | default "off") "off" $placing | quote }}
  sizing: {{ ternary "on" "off" .Values.sizing.enabled | quote }}
  quota: {{ ternary "on" "off" .Values.quota.enabled | quote }}
---
# Lets whoever may view the whole cluster find Plimsoll's namespace, and see that its services are alive.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-status-viewer
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [plimsoll-pauses]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-scheduler, plimsoll-extender, plimsoll-sizing, plimsoll-usage, plimsoll-operator]
    verbs: [get]
