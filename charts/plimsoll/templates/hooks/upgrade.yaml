{{- $hook := dict "root" . "name" "plimsoll-upgrade-crds" "hook" "pre-upgrade" }}
{{- define "plimsoll.crdRules" }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    {{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
    - {{ ($.Files.Get $path | fromYaml).metadata.name }}
    {{- end }}
  verbs: [get, create, patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [plimsoll-routing, plimsoll-quota]
  verbs: [get, patch]
{{- end }}
{{ include "plimsoll.hookAccount" $hook }}
---
{{ include "plimsoll.hookRights" (merge (dict "clusterWide" true "rules" (include "plimsoll.crdRules" .)) $hook) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plimsoll.hookMetadata" $hook | nindent 2 }}
data:
  {{- (.Files.Glob "crds/*.yaml").AsConfig | nindent 2 }}
---
# It runs the new image, so an image that cannot be pulled stops the upgrade before anything has changed.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "plimsoll.hookMetadata" (merge (dict "weight" 1) $hook) | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "plimsoll.podLabels" (list . "hook") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "plimsoll.hookPod" (merge (dict "args" (list "crds" "/crds")) $hook) | nindent 6 }}
          volumeMounts:
            - {name: crds, mountPath: /crds, readOnly: true}
      volumes:
        - name: crds
          configMap: {name: plimsoll-upgrade-crds}
