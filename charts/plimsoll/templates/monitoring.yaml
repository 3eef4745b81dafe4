{{- $monitoring := .Values.monitoring }}
{{- $jobs := list }}
{{- range $job := list "placement" "sizing" "quota" }}
{{- if (get $.Values $job).enabled }}
{{- $jobs = append $jobs $job }}
{{- end }}
{{- end }}
{{- define "plimsoll.monitoringMetadata" -}}
{{ include "plimsoll.metadata" . }}
  {{- with (first .).Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "plimsoll.monitoringMetadata" (list . "plimsoll") | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: plimsoll}
  endpoints:
    - port: metrics
      # Quota metrics have a label `namespace` of their own: the team's.
      honorLabels: true
{{- end }}

{{- if $monitoring.alerts }}
{{- $groups := list }}
{{- range append $jobs "operator" }}
{{- $groups = concat $groups ($.Files.Get (printf "monitoring/%s-alerts.yaml" .) | fromYaml).groups }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "plimsoll.monitoringMetadata" (list . "plimsoll") | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}

{{- if $monitoring.dashboard }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- range $job := $jobs }}
{{- range get ($.Files.Get "monitoring/panels.yaml" | fromYaml) $job }}
{{- $targets := list }}
{{- range $legend, $query := .queries }}
{{- $targets = append $targets (dict "refId" (printf "Q%d" (len $targets)) "expr" $query "legendFormat" $legend) }}
{{- end }}
{{- $at := len $panels }}
{{- $place := dict "w" 8 "h" 8 "x" (mul 8 (mod $at 3)) "y" (mul 8 (div $at 3)) }}
{{- $fields := dict "defaults" (dict "unit" (.unit | default "short") "min" 0) "overrides" list }}
{{- $panel := dict "id" (add1 $at) "type" "timeseries" "title" .title "gridPos" $place "datasource" $source "fieldConfig" $fields "targets" $targets }}
{{- $panels = append $panels $panel }}
{{- end }}
{{- end }}
{{- $variables := dict "list" (list (dict "name" "datasource" "label" "Data source" "type" "datasource" "query" "prometheus")) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plimsoll.monitoringMetadata" (list . "plimsoll-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  plimsoll.json: |
    {{- dict "uid" "plimsoll" "title" "Plimsoll" "schemaVersion" 39 "refresh" "1m" "time" (dict "from" "now-6h" "to" "now") "templating" $variables "panels" $panels | toPrettyJson | nindent 4 }}
{{- end }}
