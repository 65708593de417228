# Written by `cargo xtask generate`. Do not edit.

# The operator's image. The snapshot webhook and the probe run it too.
image:
  # Required: where you pushed it, without a tag.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  # Empty: as Kubernetes decides.
  pullPolicy: ""

# Secrets for pulling that image, each as {name: NAME}. The ServiceAccount gets them too.
imagePullSecrets: []

# How many pods to run. One leads, and the others stand by.
replicas: 1

# The container's requests and limits.
resources:
  limits:
    memory: 512Mi
  requests:
    cpu: 10m
    memory: 48Mi

# Labels that the operator's node must have.
nodeSelector:
  kubernetes.io/os: linux

# The pod's tolerations. A list given here replaces the default.
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
  - effect: NoSchedule
    key: node-role.kubernetes.io/control-plane
    operator: Exists
  - key: disk.csi.azure.com/agent-not-ready
    operator: Exists
  - key: ebs.csi.aws.com/agent-not-ready
    operator: Exists
  - key: efs.csi.aws.com/agent-not-ready
    operator: Exists
  - key: fsx.csi.aws.com/agent-not-ready
    operator: Exists
  - key: pd.csi.storage.gke.io/not-ready
    operator: Exists
  - key: s3.csi.aws.com/agent-not-ready
    operator: Exists

# The pod's affinity.
affinity: {}

# How to spread the replicas.
topologySpreadConstraints: []

# The pod's priority class.
priorityClassName: system-cluster-critical

# The pod's annotations. Those of the default ask Prometheus to scrape it; null removes them.
podAnnotations:
  prometheus.io/port: "8080"
  prometheus.io/scrape: "true"

# Further labels for the pod.
podLabels: {}

# Further flags of `csikeeper run`.
extraArgs: []

# Further variables for the container.
extraEnv: []

# The CRDs. An upgrade updates them, and Helm never deletes them.
crds:
  # Turn this off if something else applies them.
  install: true

# Support for the resource of the discontinued PMEM-CSI operator.
pmem:
  # Also install the CRD of PmemCSIDeployment.
  enabled: false
  # The driver's image for a resource that names none.
  image: ""
  # The namespace of a new resource's objects.
  namespace: ""

# Objects for the Prometheus operator, whose CRDs must exist.
metrics:
  # A PodMonitor that scrapes every replica.
  podMonitor:
    # Create it.
    enabled: false
    # Such as 30s. Empty: as Prometheus is set.
    interval: ""
    # The labels by which your Prometheus selects it.
    labels: {}
  # A PrometheusRule with csikeeper's alerts.
  prometheusRule:
    # Create it.
    enabled: false
    # The labels by which your Prometheus selects it.
    labels: {}
