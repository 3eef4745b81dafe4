{{/* A cluster holds one Plimsoll, so objects have fixed names, and Helm refuses a second release. */}}

{{- define "plimsoll.labels" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes the component's name. */}}
{{- define "plimsoll.selector" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ name): the metadata of a namespaced object. */}}
{{- define "plimsoll.metadata" -}}
{{- $root := first . -}}
name: {{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "plimsoll.labels" $root | nindent 2 }}
{{- end }}

{{/* Gives "true" or nothing. */}}
{{- define "plimsoll.routes" -}}
{{- if and .Values.placement.enabled .Values.placement.routing.enabled }}true{{ end }}
{{- end }}

{{- define "plimsoll.image" -}}
{{- $image := .Values.image -}}
{{- $repository := required "Set image.repository to where you pushed the image built from Plimsoll's Dockerfile." $image.repository -}}
{{- if $image.digest -}}
{{ $repository }}@{{ $image.digest }}
{{- else -}}
{{ $repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{/* Providers report versions such as v1.30.4-eks-a1b2c3 or v1.31.1+k3s1, for which no image exists. */}}
{{- define "plimsoll.schedulerTag" -}}
{{- $cluster := semver .Capabilities.KubeVersion.Version -}}
{{ .Values.placement.scheduler.image.tag | default (printf "v%d.%d.%d" $cluster.Major $cluster.Minor ($cluster.Patch | default (int .Values.placement.scheduler.image.patch))) }}
{{- end }}

{{- define "plimsoll.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What every container of Plimsoll's own image has. */}}
{{- define "plimsoll.container" -}}
image: {{ include "plimsoll.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "plimsoll.containerSecurity" . }}
{{- end }}

{{- define "plimsoll.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* Takes (list $ component): a pod template's labels. */}}
{{- define "plimsoll.podLabels" -}}
{{- $root := first . -}}
{{- $own := include "plimsoll.labels" $root | fromYaml -}}
{{ merge (include "plimsoll.selector" (last .) | fromYaml) $own $root.Values.podLabels | toYaml }}
{{- end }}

{{/* What every pod's spec has. */}}
{{- define "plimsoll.pod" -}}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ component): what the pods of both Deployments have. */}}
{{- define "plimsoll.servicePod" -}}
{{- $root := first . -}}
serviceAccountName: plimsoll-{{ last . }}
priorityClassName: {{ $root.Values.priorityClassName | default "plimsoll" | quote }}
{{ include "plimsoll.pod" $root }}
# By node only: a second constraint would cancel this one wherever nodes have no zone label.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "plimsoll.selector" (last .) | nindent 8 }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "plimsoll.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "plimsoll.metadata" (list (first .) (printf "plimsoll-%s" (last .))) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "plimsoll.selector" (last .) | nindent 6 }}
{{- end }}

{{- define "plimsoll.webhookAnnotations" -}}
annotations:
  {{- /* Or AKS edits each namespaceSelector, and Helm 4's next upgrade fails on the conflict. */}}
  admissions.enforcer/disabled: "true"
{{- if .Values.certManager.enabled }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/plimsoll-webhook
{{- end }}
{{- end }}

{{/* Takes (list $ path). caBundle is filled in at run time, so that rendering is deterministic. */}}
{{- define "plimsoll.webhookClient" -}}
clientConfig:
  service:
    name: plimsoll-operator
    namespace: {{ (first .).Release.Namespace | quote }}
    path: {{ last . }}
    port: 443
{{- end }}
