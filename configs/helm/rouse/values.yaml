# docs/kubernetes.md explains how to install the chart.

# Previews are served as PORT-ID.DOMAIN. As a URL it also gives their scheme, as in https://preview.example.com.
domain: localhost

# The Redis 7.0 or later that the edges use, as redis://HOST:PORT. It is required, unless existingSecret has it.
redis: ""

storage:
  # The bucket, as s3://BUCKET?region=REGION. Without one no sandbox can leave its host, so no node can be drained.
  url: ""
  # Leave both empty to use the credentials of the pod or the node.
  accessKeyId: ""
  secretAccessKey: ""
  # At least 32 characters, which encrypt the sandboxes and snapshots in the bucket. With existingSecret, any text means that it has storage-key.
  key: ""

# The operator's API key, and the secret that edges and hosts share. Each is generated once if it is empty.
apiKey: ""
hostSecret: ""
# A Secret to use in place of the chart's own. It has api-key, host-secret and redis, and
# may have storage-key, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
existingSecret: ""

# Where the certificates for mutual TLS come from: generated, or cert-manager.
identities: generated

images:
  # Where `make images` was pushed to, such as registry.example.com/rouse/.
  prefix: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

probeTimeoutSeconds: 5

edge:
  replicas: 2
  # How long a request waits for its sandbox, and how long a host may be silent before it is lost.
  hold: 10s
  hostLease: 30s
  # A Caddyfile to use in place of configs/cluster.Caddyfile. It gets the same variables.
  caddyfile: ""
  env: []
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []

host:
  # The node's folder for sandboxes' disks and memory. It outlives the pod and the release.
  dir: /var/lib/rouse-hostd
  # More flags for rouse-hostd, such as --memory-mb=60000.
  flags: []
  env: []
  # For Firecracker, a folder of each node with firecracker, jailer, vmlinux and vmlinux.modules. Otherwise the runtime is gVisor.
  firecrackerDir: ""
  # Drain a host while its node is cordoned, and have `kubectl drain` wait for that.
  drainWithNode: true
  # Both ports are on the node's own address.
  port: 7071
  metricsPort: 9091
  # These are for the daemon alone. Sandboxes are outside its pod's cgroup.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

# A PodMonitor, and a PrometheusRule with alerts.yaml. They need the Prometheus operator.
monitoring:
  enabled: false
  labels: {}
