{{- if .Values.quota.enabled }}
# All fail open: the operator makes the same checks itself, and reports them in the object's status.
{{- range $kind, $path := dict "Mutating" "/quota/sign" "Validating" "/quota/validate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: plimsoll-quota
  labels:
    {{- include "plimsoll.labels" $ | nindent 4 }}
  {{- include "plimsoll.webhookAnnotations" $ | nindent 2 }}
webhooks:
  - name: quota.plimsoll.dev
    {{- include "plimsoll.webhookClient" (list $ $path) | nindent 4 }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - apiGroups: [plimsoll.dev]
        apiVersions: [v1alpha1]
        resources: [quotarequests{{ if eq $kind "Validating" }}, quotapools{{ end }}]
        operations: [CREATE, UPDATE]
  {{- if eq $kind "Validating" }}
  # Sees what a quota is about to refuse, so that more can be lent. It refuses nothing itself.
  - name: refusals.quota.plimsoll.dev
    {{- include "plimsoll.webhookClient" (list $ "/quota/refusals") | nindent 4 }}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 1
    namespaceSelector:
      matchLabels: {plimsoll.dev/pooled: "true"}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, persistentvolumeclaims]
        operations: [CREATE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/resize, persistentvolumeclaims]
        operations: [UPDATE]
  {{- end }}
{{- end }}
{{- end }}
