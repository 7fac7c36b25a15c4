# docs/install.md describes each value.

# kubewake's config file, as in docs/configuration.md. A change to `sources`, `routes` or `maxFeeds`
# is reloaded; any other change rolls the pods.
config:
  # cluster: prod
  # nats:
  #   url: nats://nats.nats.svc:4222
  #   stream: {replicas: 3}
  sources:
    - resource: pods
      changes: true
    - resource: deployments.apps
      changes: true
  # As in docs/routes.md. Their files come from routeSecrets.
  # routes:
  #   - name: rollouts
  #     when: changed("spec.template.spec.containers[*].image")
  #     slack: {urlFile: slack-url}

# Files for config.routes from existing Secrets in the release's namespace, each as {name, key}, such as
# slack-url: {name: slack, key: url}. A route names one in urlFile, secretFile, tokenFile or caFile.
routeSecrets: {}

# NATS credentials from existing Secrets in the release's namespace, each as {name, key}:
# creds, nkey, token, password (with config.nats.user), tlsCA, tlsCert and tlsKey.
natsSecrets: {}

# For a first try with no NATS at hand: one replica with its own server, on a volume.
# The password is generated, unless natsSecrets.password names one.
embedded:
  enabled: false
  size: 8Gi
  storageClassName: ""

# For config.archive: an existing Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
# Empty: the role in serviceAccount.annotations, or the node's.
archive:
  credentialsSecret: ""

# Name the user behind each change, through an admission webhook that always allows. See docs/security.md.
attribution:
  enabled: false
  # Without cert-manager the chart makes a certificate, which lasts ten years.
  certManager:
    enabled: false
    # Empty: a self-signed Issuer.
    issuerRef: {}

image:
  # No image has been published: build one, push it, and name it here.
  repository: kubewake
  # Defaults to the chart's appVersion. May end in @sha256:<digest>.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
# On every object and pod, and in no selector.
commonLabels: {}

# One writes, the others stand by. The embedded server always runs as one.
replicaCount: 2

rbac:
  # Derive the roles from config.sources. Set it to false to apply `kubewake rbac`'s output yourself.
  create: true
  # Roles only, and nothing cluster-wide. Each source must list its namespaces.
  namespaced: false
  # Allow a source of "*". Its rule covers every Secret, though the bridge reads none for it.
  allowReadAll: false
  # Added to the ClusterRole, or with `namespaced` to each Role.
  extraRules: []

serviceAccount:
  create: true
  name: ""
  annotations: {}

# GOMEMLIMIT is 90% of the memory limit.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

extraArgs: []
extraEnv: []
# config.nats and the routes may name files under these mounts.
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty: spread across nodes where possible.
topologySpreadConstraints: []

podDisruptionBudget:
  enabled: true

serviceMonitor:
  enabled: false
  labels: {}

# The alerts in files/alerts.yaml.
prometheusRule:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # The peers that may reach the metrics port and the embedded server. Empty: any.
  from: []
  # Egress rules. Empty: any address, on the ports of DNS, the API server, config.nats.url and the routes.
  egress: []

# `kubewake serve`, as a Deployment and a Service of its own. See docs/serve.md.
serve:
  enabled: false
  # An existing Secret of type kubernetes.io/tls.
  tlsSecret: ""
  # token: one shared token sees all. cluster: callers bring their Kubernetes tokens, and see what those may see.
  auth: token
  # With auth: cluster, take only tokens that are meant for this name.
  audience: ""
  # The shared token, from an existing Secret, as {name, key}. With auth: cluster it is optional, as the way in while the cluster is down.
  tokenSecret: {}
  # A NATS login of its own, in place of natsSecrets and the user and files of config.nats.
  natsSecrets: {}
  # Laid over config.nats, such as {user: reader, inboxPrefix: _INBOX_reader}.
  nats: {}
  replicaCount: 1
  extraArgs: []
  # It holds in memory each resource that has been asked for.
  resources:
    requests:
      cpu: 100m
      memory: 128Mi
    limits:
      memory: 1Gi
  networkPolicy:
    # With networkPolicy.enabled, the peers that may reach it. Empty: any.
    from: []
