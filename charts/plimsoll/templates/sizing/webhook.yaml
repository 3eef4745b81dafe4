{{- if .Values.sizing.enabled }}
{{- if not .Values.placement.enabled }}
{{- fail "sizing.enabled needs placement.enabled, whose extender learns the sizes. To place no pod, set placement.routing.enabled=false." }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: plimsoll-sizing
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
  {{- include "plimsoll.webhookAnnotations" . | nindent 2 }}
webhooks:
  - name: sizing.plimsoll.dev
    {{- include "plimsoll.webhookClient" (list . "/size") | nindent 4 }}
    admissionReviewVersions: [v1]
    sideEffects: None
    # Fails open: while the operator is down, pods are admitted as written.
    failurePolicy: Ignore
    timeoutSeconds: 2
    # A later webhook may add a sidecar or a limit.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}}
        - {key: plimsoll.dev/sizing, operator: In, values: [enabled]}
    objectSelector:
      matchExpressions:
        - {key: plimsoll.dev/sizing, operator: NotIn, values: [disabled]}
{{- end }}
