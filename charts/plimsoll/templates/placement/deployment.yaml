{{- if .Values.placement.enabled }}
{{- $placement := .Values.placement }}
{{- with $placement.prometheus }}
{{- if and (not .url) (or .tokenSecret .caConfigMap .basicAuthSecret .headers .secretHeaders .queries) }}
{{- fail "The other values of placement.prometheus need placement.prometheus.url." }}
{{- end }}
{{- end }}
{{- if and $placement.routing.nodePool.nodeSelector (not $placement.routing.enabled) }}
{{- fail "placement.routing.nodePool needs placement.routing.enabled, as the webhook is what keeps pods in the pool." }}
{{- end }}
{{- $tag := include "plimsoll.schedulerTag" . }}
{{- /* /livez and /readyz came in 1.31. A tag that names no version gets /healthz, which all have. */}}
{{- $hasReadyz := semverCompare ">=1.31" (regexFind "^v?[0-9]+\\.[0-9]+" $tag | default "1.30") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-scheduler") | nindent 2 }}
spec:
  replicas: {{ $placement.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "plimsoll.selector" "scheduler" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "plimsoll.podLabels" (list . "scheduler") | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: extender
        checksum/config: {{ include (print .Template.BasePath "/placement/config.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "plimsoll.servicePod" (list . "scheduler") | nindent 6 }}
      # Not a native sidecar: the scheduler must start even when the extender cannot.
      containers:
        - name: kube-scheduler
          image: {{ printf "%s:%s" $placement.scheduler.image.repository $tag | quote }}
          imagePullPolicy: {{ $placement.scheduler.image.pullPolicy }}
          command: [kube-scheduler]
          args:
            - --config=/etc/plimsoll/config.yaml
            {{- range $placement.scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10259}
          startupProbe:
            httpGet: {path: {{ ternary "/livez" "/healthz" $hasReadyz }}, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: {{ ternary "/livez" "/healthz" $hasReadyz }}, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: {{ ternary "/readyz" "/healthz" $hasReadyz }}, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml $placement.scheduler.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "plimsoll.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/plimsoll, readOnly: true}
        - name: extender
          {{- include "plimsoll.container" . | nindent 10 }}
          args:
            - extender
            - --namespace={{ .Release.Namespace }}
            - --port={{ $placement.extender.port }}
            - --metrics-host=0.0.0.0
            - --metrics-port=9090
            - --policy={{ $placement.policy }}
            - --goal={{ $placement.goal }}
            - --hot-cpu={{ $placement.hotLine.cpu }}
            - --hot-memory={{ $placement.hotLine.memory }}
            {{- /* YAML reads a bare off as false. */}}
            - --rebalancing={{ .Values.rebalancing.mode | default "off" }}
            - --hot-for={{ .Values.rebalancing.hotFor }}
            {{- if include "plimsoll.routes" . }}
            - {{ include "plimsoll.routedNamespaces" . | fromYaml | toJson | printf "--routed-namespaces=%s" | quote }}
            {{- if $placement.routing.nodePool.nodeSelector }}
            - --node-pool
            {{- end }}
            {{- end }}
            - --zone-label={{ $placement.zoneLabel }}
            - --learn-for={{ .Values.sizing.learnFor }}
            {{- if .Values.sizing.enabled }}
            - --sizing
            {{- end }}
            {{- if $placement.shadow }}
            - --shadow
            {{- end }}
            {{- if $placement.loadFilter }}
            - --load-filter
            {{- end }}
            {{- with $placement.prometheus }}
            {{- if .url }}
            {{- include "plimsoll.prometheusArgs" . | nindent 12 }}
            {{- end }}
            {{- range $name, $query := .queries }}
            {{- /* The kubelet would expand $(NAME), and turn $$ into $. */}}
            - {{ printf "--prometheus-query=%s=%s" $name $query | replace "$" "$$" | quote }}
            {{- end }}
            {{- end }}
            {{- if $placement.model.configMap }}
            - --model=/models/placement.safetensors
            {{- end }}
            {{- if .Values.sizing.model.configMap }}
            - --sizing-model=/sizing-model/sizing.safetensors
            {{- end }}
            {{- range $placement.extender.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
          {{- include "plimsoll.probes" . | nindent 10 }}
          resources:
            {{- toYaml $placement.extender.resources | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $placement.model.configMap }}
            - {name: model, mountPath: /models, readOnly: true}
            {{- end }}
            {{- if .Values.sizing.model.configMap }}
            - {name: sizing-model, mountPath: /sizing-model, readOnly: true}
            {{- end }}
            {{- include "plimsoll.prometheusMounts" $placement.prometheus | nindent 12 }}
      # What only the extender reads is optional, so that its absence does not hold the scheduler back.
      volumes:
        {{- include "plimsoll.prometheusVolumes" (list $placement.prometheus true) | nindent 8 }}
        - name: config
          configMap: {name: plimsoll-scheduler}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- with .Values.sizing.model.configMap }}
        - name: sizing-model
          configMap: {name: {{ quote . }}, optional: true}
        {{- end }}
        {{- with $placement.model.configMap }}
        - name: model
          configMap: {name: {{ quote . }}, optional: true}
        {{- end }}
---
{{ include "plimsoll.disruptionBudget" (list . "scheduler") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-scheduler") | nindent 2 }}
    app.kubernetes.io/component: scheduler
spec:
  selector:
    {{- include "plimsoll.selector" "scheduler" | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- end }}
