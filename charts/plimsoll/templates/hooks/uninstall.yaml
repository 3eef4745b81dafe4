{{- define "plimsoll.uninstallRules" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [plimsoll-routing]
  verbs: [delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [list]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [list]
{{- end }}
{{- /* An upgrade or a rollback to a release without placement takes the scheduler away too. */}}
{{- $hook := dict "root" . "name" "plimsoll-uninstall" "hook" (ternary "pre-delete" "pre-upgrade,pre-rollback" .Values.placement.enabled) }}
{{- $args := list "uninstall" (printf "--wait-seconds=%d" (int .Values.placement.uninstallWaitSeconds)) }}
{{ include "plimsoll.hookAccount" $hook }}
---
{{ include "plimsoll.hookRights" (merge (dict "clusterWide" true "rules" (include "plimsoll.uninstallRules" .)) $hook) }}
---
# Kept for a day, because only Helm 3.18 and later print a hook's log.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "plimsoll.hookMetadata" (merge (dict "weight" 2 "keep" true) $hook) | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- include "plimsoll.podLabels" (list . "hook") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "plimsoll.hookPod" (merge (dict "args" $args) $hook) | nindent 6 }}
