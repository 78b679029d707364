# "management" installs the dispatcher. "worker" installs only the identity that it uses on a worker.
role: management

# The service's configuration file. RBAC, webhooks, ports and probes follow from it.
config:
  # Where the workers' kubeconfig Secrets are.
  namespace: kueue-system
  integrations:
    frameworks:
      - batch/job

image:
  repository: multikueue-dispatcher
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# debug, info, error, or a number for more detail.
logLevel: info

# Let cert-manager issue the webhook certificate, in place of the service itself.
certManager:
  enable: false
  # A self-signed Issuer is created when empty.
  issuerRef: {}
# With neither source of certificates: the PEM of the CA that signed the one which you put
# in the Secret multikueue-dispatcher-webhook-cert.
caBundle: ""

# Lets the service patch ClusterQueues, which a MultiKueueConfig with quotaManagement: Automated needs.
quotaAutomation: true

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For all three, such as the label by which your Prometheus selects them.
  labels: {}

resources:
  requests:
    cpu: 500m
    memory: 256Mi
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}

# For kubeconfigs at a Path, and for the programs of ClusterProfile access providers.
extraVolumes: []
extraVolumeMounts: []
extraEnv: []
initContainers: []
