# Every key that Kueue has in the sections which the dispatcher shares with it.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: kueue-system
health:
  healthProbeBindAddress: :8081
  readinessEndpointName: readyz
  livenessEndpointName: healthz
metrics:
  bindAddress: :8443
  enableClusterQueueResources: true
  customLabels:
    - name: team
  localQueueMetrics:
    enable: true
webhook:
  host: 0.0.0.0
  port: 9443
  certDir: /certs
leaderElection:
  leaderElect: true
  leaseDuration: 15s
  renewDeadline: 10s
  retryPeriod: 2s
  resourceLock: leases
  resourceName: c1f6bfd2.kueue.x-k8s.io
  resourceNamespace: kueue-system
internalCertManagement:
  enable: true
  webhookServiceName: kueue-webhook-service
  webhookSecretName: kueue-webhook-server-cert
integrations:
  frameworks:
    - batch/job
    - ray.io/rayjob
  externalFrameworks:
    - PipelineRun.v1.tekton.dev
  labelKeysToCopy:
    - team
multiKueue:
  origin: east
  gcInterval: 1m
  workerLostTimeout: 15m
  dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental
  incrementalDispatcherConfig:
    stepSize: 2
  externalFrameworks:
    - name: PipelineRun.v1.tekton.dev
  clusterProfile:
    accessProviders:
      - name: reader
        execConfig:
          apiVersion: client.authentication.k8s.io/v1
          command: /plugins/reader
          interactiveMode: Never
