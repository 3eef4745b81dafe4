# A pause is a ConfigMap of one fixed name. The services may read no other ConfigMap through this role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-pauses
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [plimsoll-pause]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-pauses
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-pauses}
subjects:
  - {kind: ServiceAccount, name: plimsoll-operator, namespace: {{ .Release.Namespace | quote }}}
  {{- if .Values.placement.enabled }}
  - {kind: ServiceAccount, name: plimsoll-scheduler, namespace: {{ .Release.Namespace | quote }}}
  {{- end }}
