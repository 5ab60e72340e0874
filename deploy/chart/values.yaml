# docs/operations.md is the manual.

image:
  # Set this to where you have pushed the Dockerfile's image. It is required.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# These are for the chart's own pods. The pods of jobs take theirs from settings.pod.
imagePullSecrets: []

# This installs the small form: one pod and one volume, with no ZooKeeper and no broker.
# It ignores `replicas` and storage.volume.accessMode.
standalone: false

replicas: 2

# Set this to false on OpenShift, which chooses the pods' user and group ids itself.
fixedIds: true

# This holds leader.yml, without the addresses and logins, which have their own values below.
# The server may not list nodes, so set max-cpu and max-memory to the most that one action can get.
settings: {}
#  max-cpu: 7
#  max-memory: 28Gi
#  retention: 30d
#  allowed-repos: [https://git.example.com/data/*]
#  # The chart sets up each team's namespace as it does jobs.namespace, with the other values under `jobs`.
#  teams:
#    data: {groups: [data-eng], namespace: etl}

# This names a Secret with `token` and, for the bundled services, `zookeeper-password`, `broker-password`
# and `pod-broker-password`. Without it the chart makes one. Set it wherever the chart is rendered
# with no cluster, as by `helm template` or Argo CD: each rendering would make new passwords.
existingSecret: ""

# This names a Secret whose key `channels` holds the channels for alerts, like {data-alerts: "slack://…"}.
# The server reads it at its start.
channelsSecret: ""

# This names a Secret with the key `client-secret` for `settings.oidc`, and perhaps `device-client-secret`.
oidcSecret: ""

jobs:
  # Actions run here. The default is the release's namespace with `-jobs` added. It can't be the
  # release's own, as a job can read every Secret there.
  namespace: ""
  createNamespace: true
  # The chart's namespace for jobs enforces this Pod Security level.
  podSecurity: baseline
  # This grants the permissions that Spark with executor pods needs.
  spark: true
  # This grants the permissions that jobs with a `workspace` need.
  workspaces: true

rbac:
  create: true
  # This adds a ClusterRole to list nodes, pods and DaemonSets, in place of max-cpu and max-memory.
  readNodes: false
serviceAccount:
  annotations: {}

storage:
  # Set s3://BUCKET/PREFIX to use S3 in place of the volume. Credentials go in env, envFrom or serviceAccount.
  s3: ""
  volume:
    existingClaim: ""
    storageClass: ""
    size: 20Gi
    # With ReadWriteOnce all replicas run on one node, and have no disruption budget.
    accessMode: ReadWriteMany

zookeeper:
  # Set HOSTS/CHROOT to use your own ZooKeeper in place of the bundled one.
  external: ""
  # These name Secrets for your own ZooKeeper: one with user:password in `login`, one with its authority in
  # `ca.crt`, which turns TLS on, and one of the type kubernetes.io/tls if it asks for a client certificate.
  loginSecret: ""
  caSecret: ""
  clientSecret: ""
  image: zookeeper:3.9.4
  # This can't be changed after the install.
  replicas: 3
  storageClass: ""
  size: 8Gi
  # The heap is half of the limit, and holds every stored job.
  resources:
    requests: {cpu: 100m, memory: 1Gi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

broker:
  # To use your own broker, name a Secret with the keys `broker` and `pod-broker`, each of which holds
  # a URL with its login.
  externalSecret: ""
  # If your own broker uses stomp+ssl://, name a Secret with its authority in `ca.crt`.
  caSecret: ""
  image: apache/activemq-classic:5.19.2
  storageClass: ""
  size: 8Gi
  # The heap is half of the limit.
  resources:
    requests: {cpu: 100m, memory: 1Gi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

# This lets only the server reach the bundled ZooKeeper, and only the server and jobs reach the bundled broker.
networkPolicy:
  enabled: true

service:
  type: ClusterIP
  port: 8420
  annotations: {}
# Name a kubernetes.io/tls Secret to have the server itself speak HTTPS.
tlsSecret: ""
ingress:
  # Setting it makes an Ingress.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# These apply to the server's pods, and are written as in a pod's spec.
env: []
envFrom: []
volumes: []
volumeMounts: []
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 2Gi}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# This replaces the chart's own value, which spreads the replicas over nodes.
affinity: {}
