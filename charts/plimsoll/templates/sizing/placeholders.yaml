{{- if .Values.sizing.enabled }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: plimsoll-placeholder
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
# Any ordinary pod may take a placeholder's room. Cluster Autoscaler adds nodes for priorities down to -10.
value: -1
preemptionPolicy: Never
description: For the pods that hold room for a replacement, until Plimsoll evicts the pod that it replaces.
{{- end }}
