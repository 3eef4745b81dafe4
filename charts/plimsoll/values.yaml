image:
  # Required: where you pushed the image built from the Dockerfile.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # Pins the image, as sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent

# Secrets for pulling both images, as a list of {name: ...}.
imagePullSecrets: []

placement:
  # Runs a second kube-scheduler, named plimsoll, with the extender beside it.
  enabled: true
  replicas: 2
  # irl is the learned policy. lpv is its fallback, used alone.
  policy: irl
  # spread evens out load. pack fills nodes as far as is safe, so that an autoscaler can remove the rest.
  goal: spread
  hotLine:
    # A node is hot above this share of its allocatable CPU.
    cpu: 0.85
    # A node is hot above this share of its allocatable memory.
    memory: 0.9
  # Scores every pod and reports what it would have chosen, but leaves the choice to kube-scheduler.
  shadow: false
  # Rules out overloaded nodes, where by default they only rank last.
  loadFilter: false
  # The node label that names a node's zone.
  zoneLabel: topology.kubernetes.io/zone
  prometheus:
    # Reads usage from this Prometheus in place of metrics.k8s.io.
    url: ""
    # A Secret whose key "token" is sent as a bearer token.
    tokenSecret: ""
    # A ConfigMap whose key "ca.crt" signs Prometheus's certificate.
    caConfigMap: ""
    # A Secret with the keys "username" and "password", for basic auth.
    basicAuthSecret: ""
    # Headers for every query, such as {X-Scope-OrgID: prod}.
    headers: {}
    # Headers from Secrets, such as {X-Api-Key: {name: mimir, key: api-key}}.
    secretHeaders: {}
    # PromQL in place of the defaults, by name, such as pod-cpu or sli. docs/operate/usage.md lists the names.
    queries: {}
  model:
    # A ConfigMap with the key placement.safetensors, used in place of the shipped model and reloaded on change.
    configMap: ""
  routing:
    # Sends the new pods of namespaces labelled plimsoll.dev/placement=enabled to Plimsoll.
    enabled: true
    # Routes every namespace that is not labelled plimsoll.dev/placement=disabled.
    allNamespaces: false
    # Namespaces that are never routed, besides kube-system and Plimsoll's own.
    excludeNamespaces: []
    # Nodes set aside for Plimsoll. Its pods get this node selector and these tolerations.
    nodePool:
      nodeSelector: {}
      tolerations: []
  # How long an uninstall waits for Plimsoll's pending pods to bind. Keep it below helm's --timeout.
  uninstallWaitSeconds: 120
  scheduler:
    # The share of nodes that are scored for each pod, and never fewer than 100. 0 is kube-scheduler's own default.
    percentageOfNodesToScore: 1
    # The scheduler's limit on calls to the API server, each second. Every binding is one call.
    qps: 100
    image:
      repository: registry.k8s.io/kube-scheduler
      # Defaults to the cluster's version, without the provider's suffix.
      tag: ""
      # The version's last number, for when Helm is told only 1.33, as by Argo CD before 3.4.
      patch: 0
      pullPolicy: IfNotPresent
    extraArgs: []
    resources:
      requests: {cpu: 100m, memory: 128Mi}
  extender:
    # The loopback port on which kube-scheduler calls the extender.
    port: 8888
    extraArgs: []
    resources:
      requests: {cpu: 100m, memory: 192Mi}
      limits: {memory: 1Gi}

rebalancing:
  # For a node that stays hot: report leaves an Event, and evict also moves replicas in namespaces labelled plimsoll.dev/rebalancing=enabled. Or off.
  mode: report
  # How long a node must be hot first.
  hotFor: 3m

sizing:
  # Sets the requests of pods in namespaces labelled plimsoll.dev/sizing=enabled to what they need.
  enabled: false
  # No workload is sized on less history than this.
  learnFor: 24h
  # How long an uninstall, or switching sizing off, waits for the written requests to come back. Keep it below helm's --timeout.
  restoreWaitSeconds: 240
  model:
    # A ConfigMap with the key sizing.safetensors, used in place of the shipped model and reloaded on change.
    configMap: ""

quota:
  # Answers QuotaRequests.
  enabled: true
  # Wakes a workload that quota blocked as soon as there is room, by annotating it. Only in pooled namespaces.
  nudge: true
  model:
    # A ConfigMap with the key quota.safetensors, used in place of the shipped model and reloaded on change.
    configMap: ""

# The operator answers QuotaRequests and serves the webhooks of both jobs.
operator:
  replicas: 2
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 1Gi}

retraining:
  # A CronJob that records the cluster, fine-tunes each model that comes from a ConfigMap, and publishes it if better.
  enabled: false
  schedule: "0 3 * * 0"
  # How much history to record.
  duration: 7d
  prometheus:
    # A Prometheus with the series of kube-state-metrics and cAdvisor. By default, all of placement.prometheus is used.
    url: ""
    # A Secret whose key "token" is sent as a bearer token.
    tokenSecret: ""
    # A ConfigMap whose key "ca.crt" signs Prometheus's certificate.
    caConfigMap: ""
    # A Secret with the keys "username" and "password", for basic auth.
    basicAuthSecret: ""
    # Headers for every query, such as {X-Scope-OrgID: prod}.
    headers: {}
    # Headers from Secrets, such as {X-Api-Key: {name: mimir, key: api-key}}.
    secretHeaders: {}
  # Label matchers for every query, such as cluster="prod".
  selector: ""
  # The image of the Dockerfile's train target. By default, image.repository with -train after the tag.
  image: ""
  resources:
    requests: {cpu: "1", memory: 4Gi}
    limits: {memory: 6Gi}

certManager:
  # Lets cert-manager issue the webhook certificate. By default the operator issues and renews its own.
  enabled: false
  # An Issuer or ClusterIssuer, as {kind: ..., name: ...}. By default the chart adds a self-signed one.
  issuerRef: {}

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A Grafana dashboard, in a ConfigMap labelled grafana_dashboard=1.
  dashboard: false
  # Added to all three, for your Prometheus to select them by.
  labels: {}

networkPolicy:
  # Closes every port of Plimsoll's pods but those of the webhooks and the metrics.
  enabled: false
  # Who may reach each, as a NetworkPolicy's `from`. Empty means anyone, as the API server's address varies.
  # `helm test` reaches the metrics port through the API server.
  webhooksFrom: []
  metricsFrom: []
  # A NetworkPolicy's `egress`, which must let the pods reach the API server. Empty leaves egress open.
  egress: []

# The rest apply to all of Plimsoll's own pods.
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
# By default the chart adds a class of its own, which outranks ordinary workloads.
priorityClassName: ""
# On OpenShift, which assigns the ids itself, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
