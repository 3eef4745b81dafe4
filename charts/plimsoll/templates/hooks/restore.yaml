{{- define "plimsoll.restoreRules" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [plimsoll-sizing]
  verbs: [get]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [plimsoll-sizing, plimsoll-pauses]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [plimsoll.dev]
  resources: [workloadprofiles]
  verbs: [list]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [plimsoll-pause]
  # Where the API server checks owner references, setting one needs the right to delete.
  verbs: [get, create, patch, delete]
{{- end }}
{{- /* A template cannot know whether sizing was on before this upgrade or rollback, so the Job finds that out. */}}
{{- $hook := dict "root" . "name" "plimsoll-restore" "hook" (ternary "pre-delete" "pre-upgrade,pre-rollback" .Values.sizing.enabled) }}
{{- $args := list "restore" (printf "--namespace=%s" .Release.Namespace) (printf "--wait-seconds=%d" (int .Values.sizing.restoreWaitSeconds)) }}
{{ include "plimsoll.hookAccount" $hook }}
---
{{ include "plimsoll.hookRights" (merge (dict "clusterWide" true "rules" (include "plimsoll.restoreRules" .)) $hook) }}
---
# It runs before the other hooks' Jobs, so that if it fails nothing has been taken away.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "plimsoll.hookMetadata" (merge (dict "weight" "0") $hook) | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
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
