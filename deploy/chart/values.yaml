# docs/operations.md is the manual.

image:
  # Required: where you have pushed the Dockerfile's image.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For the chart's own pods. Those of jobs take theirs from settings.pod.
imagePullSecrets: []

replicas: 2

# leader.yml, less the addresses and logins, which have values of their own below.
# The server may not list nodes, so set max-cpu and max-memory to the most that one action can get.
settings: {}
#  max-cpu: 7
#  max-memory: 28Gi
#  retention: 30d
#  allowed-repos: [https://git.example.com/data/*]

# A Secret with the keys `token` and, for the bundled services, `zookeeper-password`, `broker-password`
# and `pod-broker-password`. Without it the chart makes one. Set it wherever the chart is rendered
# with no cluster, as by `helm template` or Argo CD: each rendering would make new passwords.
existingSecret: ""

jobs:
  # Where actions run. Defaults to the release's namespace with `-jobs` added. It can't be the
  # release's own, as a job can read every Secret there.
  namespace: ""
  createNamespace: true
  # The Pod Security level that the chart's namespace for jobs enforces.
  podSecurity: baseline
  # The rights that Spark with executor pods needs.
  spark: true

rbac:
  create: true
  # A ClusterRole to list nodes, pods and DaemonSets, in place of max-cpu and max-memory.
  readNodes: false
serviceAccount:
  annotations: {}

storage:
  # s3://BUCKET/PREFIX, in place of the volume. Credentials go in env, envFrom or serviceAccount.
  s3: ""
  volume:
    existingClaim: ""
    storageClass: ""
    size: 20Gi
    # With ReadWriteOnce all replicas run on one node, and have no disruption budget.
    accessMode: ReadWriteMany

zookeeper:
  # HOSTS/CHROOT of your own, in place of the bundled one.
  external: ""
  # For your own, Secrets: with user:password in `login`; with its authority in `ca.crt`, which turns
  # TLS on; and of the type kubernetes.io/tls, if it asks for a client certificate.
  loginSecret: ""
  caSecret: ""
  clientSecret: ""
  image: zookeeper:3.9.4
  # Fixed at the install.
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
  # For your own, in place of the bundled one: a Secret with the keys `broker` and `pod-broker`, each
  # a URL with its login.
  externalSecret: ""
  # For your own, with stomp+ssl://: a Secret with its authority in `ca.crt`.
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

# Keeps all but the server from the bundled ZooKeeper, and all but it and jobs from the bundled broker.
networkPolicy:
  enabled: true

service:
  type: ClusterIP
  port: 8420
  annotations: {}
# A kubernetes.io/tls Secret, with which the server itself speaks HTTPS.
tlsSecret: ""
ingress:
  # Setting it makes an Ingress.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# Of the server's pods, as in a pod's spec.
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
# In place of the chart's, which spreads the replicas over nodes.
affinity: {}
