{{- if not (or .Values.placement.enabled .Values.quota.enabled) }}
{{- fail "placement.enabled and quota.enabled are both false, which leaves nothing to install." }}
{{- end }}
{{- $model := and .Values.quota.enabled .Values.quota.model.configMap }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-operator") | nindent 2 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "plimsoll.selector" "operator" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "plimsoll.podLabels" (list . "operator") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "plimsoll.servicePod" (list . "operator") | nindent 6 }}
      containers:
        - name: operator
          {{- include "plimsoll.container" . | nindent 10 }}
          args:
            - operator
            - --namespace={{ .Release.Namespace }}
            - --host=0.0.0.0
            - --webhook-port=9443
            - --metrics-port=9090
            - --cert-dir=/certs
            {{- if not .Values.certManager.enabled }}
            - --issue-certificate
            {{- end }}
            {{- if not .Values.quota.enabled }}
            - --no-quota
            {{- end }}
            {{- if .Values.quota.nudge }}
            - --nudge
            {{- end }}
            {{- if $model }}
            - --model=/models/quota.safetensors
            {{- end }}
            {{- if .Values.placement.enabled }}
            - {{ printf "--scheduler-version=%s" (include "plimsoll.schedulerTag" .) | quote }}
            {{- end }}
            {{- if include "plimsoll.routes" . }}
            - {{ printf "--routing=%s" (toJson .Values.placement.routing.nodePool) | quote }}
            {{- end }}
            {{- if .Values.sizing.enabled }}
            - --sizing
            - --learn-for={{ .Values.sizing.learnFor }}
            - {{ printf "--placeholder-image=%s" (include "plimsoll.image" .) | quote }}
            {{- end }}
            {{- range .Values.operator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhooks, containerPort: 9443}
            - {name: metrics, containerPort: 9090}
          {{- include "plimsoll.probes" . | nindent 10 }}
          lifecycle:
            # Keeps answering until the API server has stopped sending admission requests here.
            preStop:
              sleep: {seconds: 5}
          resources:
            {{- toYaml .Values.operator.resources | nindent 12 }}
          volumeMounts:
            - {name: certs, mountPath: /certs}
            - {name: tmp, mountPath: /tmp}
            {{- if $model }}
            - {name: model, mountPath: /models, readOnly: true}
            {{- end }}
      volumes:
        - name: certs
          {{- if .Values.certManager.enabled }}
          secret: {secretName: plimsoll-webhook-cert-manager}
          {{- else }}
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
          {{- end }}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- with $model }}
        - name: model
          configMap: {name: {{ quote . }}}
        {{- end }}
---
{{ include "plimsoll.disruptionBudget" (list . "operator") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-operator") | nindent 2 }}
    app.kubernetes.io/component: operator
spec:
  selector:
    {{- include "plimsoll.selector" "operator" | nindent 4 }}
  ports:
    - {name: webhooks, port: 443, targetPort: webhooks}
    - {name: metrics, port: 9090, targetPort: metrics}
