# docs/install.md describes these values, and docs/running.md the flags that they set.

image:
  # No image is published: build one from the Dockerfile, push it, and name it here.
  repository: muster
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and all serve the webhook.
replicas: 2

# Kueue's Configuration, as a map or as text (docs/configuration.md). Its apiVersion and kind may be left out.
config: {}

# Each of these sets the flag of the same name, and so wins over `config`. Null leaves the flag out.
leaseSeconds: 15
drainMarginSeconds: 20
maxDrainSeconds: 600
podsReadyTimeoutSeconds: null
requeueBackoffSeconds: null
maxScheduleTimeoutSeconds: 1800
finishedWorkloadRetentionSeconds: null
historyRetentionSeconds: null
historyMebibytes: null
coscheduling: false
fairSharing: null
fairSharingStrategies: []
usageHalfLifeSeconds: null
maxBorrowedProtectionSeconds: null
logFormat: json

# Turns kinds on or off, or describes your own (docs/kinds.md). All that are shipped are on, except Tekton's:
# {TaskRun: true, PipelineRun: true}
kinds: {}

# RUST_LOG, such as "muster=debug".
logLevel: info
# Use "[::]" where pods have only IPv6 addresses.
bindAddress: 0.0.0.0
# The pods' ports. The Service's stay 443 and 8081.
webhookPort: 9443
httpPort: 8081

visibility:
  # Serves Kueue's visibility API, so that kueuectl shows positions. While it is down, discovery fails and no
  # namespace can be deleted.
  enabled: false
  port: 8082

crds:
  install: true
  # Also manage CRDs that something else installed. Needs helm's --take-ownership.
  adopt: false

certManager:
  # Without it, Muster makes and renews the webhook's certificate itself.
  enabled: false
  # Empty means an authority that the chart sets up.
  issuerRef: {}

rbac:
  # Add Muster's kinds to the roles view, edit and admin.
  aggregate: true
  # Further kinds that stand between queued work and its pods, as {apiGroups, resources}. Muster may get them.
  ownerKinds: []

uninstall:
  # End `helm uninstall` with `muster release`, which starts all waiting work, and not with `muster clean-up`.
  release: false

monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    # Where your people can read docs/alerts.md. Each alert links to its own section of that.
    runbookUrl: docs/alerts.md
    labels: {}
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

podDisruptionBudget:
  enabled: true

# Memory grows with the number of pods in the cluster, so there is no limit by default.
resources:
  requests:
    cpu: 100m
    memory: 128Mi

# Where the platform assigns user ids, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# While no replica runs, no queued work can be created, so batch pods must not preempt them.
priorityClassName: system-cluster-critical
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
# Empty means that replicas prefer different nodes.
affinity: {}
