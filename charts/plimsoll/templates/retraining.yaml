{{- if .Values.retraining.enabled }}
{{- $retraining := .Values.retraining }}
{{- $prometheus := .Values.placement.prometheus }}
{{- if $retraining.prometheus.url }}{{ $prometheus = $retraining.prometheus }}{{ end }}
{{- if not $prometheus.url }}
{{- fail "Retraining reads history from Prometheus: set retraining.prometheus.url." }}
{{- end }}
{{- if and .Values.image.digest (not $retraining.image) }}
{{- fail "image.digest pins only the serving image: set retraining.image too." }}
{{- end }}
{{- $configMaps := dict }}
{{- range $job := list "placement" "quota" }}
{{- $values := get $.Values $job }}
{{- if and $values.enabled $values.model.configMap }}{{ $_ := set $configMaps $job $values.model.configMap }}{{ end }}
{{- end }}
{{- if not $configMaps }}
{{- fail "Retraining needs a ConfigMap to publish to: set placement.model.configMap or quota.model.configMap." }}
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-retraining") | nindent 2 }}
spec:
  schedule: {{ quote $retraining.schedule }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 86400
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 21600
      template:
        metadata:
          labels:
            {{- include "plimsoll.podLabels" (list . "retraining") | nindent 12 }}
          {{- with .Values.podAnnotations }}
          annotations:
            {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          serviceAccountName: plimsoll-retraining
          # The container starts again on the same volume, and so goes on where it stopped.
          restartPolicy: OnFailure
          {{- include "plimsoll.pod" . | nindent 10 }}
          containers:
            - name: retrain
              {{- $tag := printf "%s-train" (.Values.image.tag | default .Chart.AppVersion) }}
              image: {{ $retraining.image | default (printf "%s:%s" .Values.image.repository $tag) | quote }}
              imagePullPolicy: {{ .Values.image.pullPolicy }}
              terminationMessagePolicy: FallbackToLogsOnError
              {{- include "plimsoll.containerSecurity" . | nindent 14 }}
              args:
                - hook
                - retrain
                - --folder=/tmp/retraining
                - {{ printf "--goal=%s" .Values.placement.goal | quote }}
                - {{ printf "--namespace=%s" .Release.Namespace | quote }}
                - {{ printf "--duration=%s" $retraining.duration | quote }}
                {{- include "plimsoll.prometheusArgs" $prometheus | nindent 16 }}
                {{- with $retraining.selector }}
                - {{ printf "--selector=%s" . | quote }}
                {{- end }}
                {{- range $job, $name := $configMaps }}
                - {{ printf "--%s-config-map=%s" $job $name | quote }}
                {{- end }}
              env:
                - {name: OPENBLAS_NUM_THREADS, value: "1"}
              resources:
                {{- toYaml $retraining.resources | nindent 16 }}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                {{- include "plimsoll.prometheusMounts" $prometheus | nindent 16 }}
          volumes:
            - name: tmp
              emptyDir: {}
            {{- include "plimsoll.prometheusVolumes" (list $prometheus false) | nindent 12 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-retraining") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-retraining") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ values $configMaps | sortAlpha | uniq | toJson }}
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-retraining") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll-retraining}
subjects:
  - {kind: ServiceAccount, name: plimsoll-retraining, namespace: {{ quote .Release.Namespace }}}
---
# For the node labels, affinity rules, quota scopes and autoscalers that Prometheus lacks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-retraining
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, resourcequotas]
    verbs: [list]
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-retraining
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-retraining}
subjects:
  - {kind: ServiceAccount, name: plimsoll-retraining, namespace: {{ quote .Release.Namespace }}}
{{- end }}
