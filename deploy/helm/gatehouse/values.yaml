image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ''
  # Default: the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: the text of gatehouse.yaml, as in --set-file config=gatehouse.yaml. It is mounted as it is.
config: ''
# The text of gatehouse.lock, as in --set-file lock=gatehouse.lock.
lock: ''

# Required: a Secret of yours. Each of its keys becomes a variable, and a file in /etc/gatehouse-secrets.
existingSecret: ''
# More variables, such as OTEL_EXPORTER_OTLP_ENDPOINT, as a container's env lists them.
env: []

# More than one needs store.redis in the config.
replicas: 2

# Each replica's own volume, for its audit trail. It outlives the replica and the release.
persistence:
  size: 10Gi
  # A second volume, for process.root, which a config with commands needs. Empty: none.
  homesSize: ''
  storageClass: ''

service:
  type: ClusterIP
  port: 8080
  annotations: {}

ingress:
  # Empty: no Ingress.
  host: ''
  className: ''
  tlsSecret: ''
  annotations: {}

networkPolicy:
  enabled: true
  # Peers that may reach the public port. Empty: anyone.
  clients: []
  # Peers that may reach the metrics. Empty: nobody.
  monitoring:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
  # Pods that only Gatehouse may reach, each as { name, matchLabels, namespace }. The namespace is optional.
  upstreams: []

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: { grafana_dashboard: '1' }

resources:
  requests: { cpu: 250m, memory: 256Mi }
  limits: { memory: 1Gi }

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
