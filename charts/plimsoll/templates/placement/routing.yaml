{{- if include "plimsoll.routes" . }}
{{- $routing := .Values.placement.routing }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: plimsoll-routing
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
  {{- include "plimsoll.webhookAnnotations" . | nindent 2 }}
webhooks:
  {{- if $routing.nodePool.nodeSelector }}
  # Pods that name Plimsoll themselves belong on its nodes too, whatever their namespace's label.
  # This comes first, so that a pod which the next webhook routes is not sent twice.
  - name: node-pool.plimsoll.dev
    {{- include "plimsoll.routingWebhook" . | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - {{ include "plimsoll.notExcluded" . }}
    matchConditions:
      - {name: names-plimsoll, expression: "object.spec.schedulerName == 'plimsoll'"}
  {{- end }}
  - name: routing.plimsoll.dev
    {{- include "plimsoll.routingWebhook" . | nindent 4 }}
    namespaceSelector:
      {{- include "plimsoll.routedNamespaces" . | nindent 6 }}
    matchConditions:
      - {name: default-scheduler, expression: "object.spec.schedulerName == 'default-scheduler'"}
{{- end }}

{{- define "plimsoll.notExcluded" -}}
{{- $excluded := concat (list "kube-system" .Release.Namespace) .Values.placement.routing.excludeNamespaces | uniq -}}
{key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $excluded }}}
{{- end }}

{{- define "plimsoll.routedNamespaces" -}}
matchExpressions:
  - {{ include "plimsoll.notExcluded" . }}
  {{- if .Values.placement.routing.allNamespaces }}
  - {key: plimsoll.dev/placement, operator: NotIn, values: [disabled]}
  - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
  {{- else }}
  - {key: plimsoll.dev/placement, operator: In, values: [enabled]}
  {{- end }}
{{- end }}

{{- define "plimsoll.routingWebhook" -}}
{{ include "plimsoll.webhookClient" (list . "/route") }}
admissionReviewVersions: [v1]
sideEffects: None
# Fails open: while the operator is down, pods go to the default scheduler.
failurePolicy: Ignore
timeoutSeconds: 2
rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
{{- end }}
