{{- if .Values.placement.enabled }}
{{- $placement := .Values.placement }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plimsoll.metadata" (list . "plimsoll-scheduler") | nindent 2 }}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceName: plimsoll-scheduler
      resourceNamespace: {{ .Release.Namespace | quote }}
    clientConnection:
      qps: {{ $placement.scheduler.qps }}
      burst: {{ mul 2 $placement.scheduler.qps }}
    {{- if $placement.shadow }}
    # In shadow mode the scheduler keeps its stock settings.
    profiles:
      - schedulerName: plimsoll
    {{- else }}
    # kube-scheduler never scores fewer than 100 nodes, if that many fit.
    percentageOfNodesToScore: {{ $placement.scheduler.percentageOfNodesToScore }}
    profiles:
      - schedulerName: plimsoll
        plugins:
          # Three tiers. The resource and image plugins give a node at most 300. Each of the
          # extender's ten ranks is worth 400. One point of a pod's own preferences is worth
          # more than all of those together, and their stock ratio of 3:2:2:2 is kept.
          # The extender overrules them only to keep a pod off a node that it would overload, or for a move.
          multiPoint:
            enabled:
              - {name: TaintToleration, weight: 7500}
              - {name: NodeAffinity, weight: 5000}
              - {name: PodTopologySpread, weight: 5000}
              - {name: InterPodAffinity, weight: 5000}
        pluginConfig:
          # Implicit spreading would outrank the extender, so the policy spreads replicas itself.
          - name: PodTopologySpread
            args: {defaultingType: List, defaultConstraints: []}
    {{- end }}
    extenders:
      - urlPrefix: http://127.0.0.1:{{ $placement.extender.port }}
        prioritizeVerb: prioritize
        {{- if and $placement.loadFilter (not $placement.shadow) }}
        filterVerb: filter
        {{- end }}
        weight: 40
        nodeCacheCapable: true
        ignorable: true
        httpTimeout: 300ms
{{- end }}
