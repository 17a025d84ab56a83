# No image is published: build the Dockerfile, push it, and name it here.
image:
  repository: jobpack
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Empty leaves the ConfigMap jobpack-rules to you: jobpack creates it once, and you edit it.
# With `--set-file rules=FILE`, Helm owns it.
rules: ""
# Helm stops rather than overwrite rules that were edited outside it, and names the value for this.
discardEditedRules: ""

# Opts in every namespace whose name starts with one of these, such as GitLab's ci-job-.
# It needs Kubernetes 1.28. The label jobpack.io/enabled=false still opts a namespace out.
namespacePrefixes: []

# Of the webhook, and of the scheduler. Each replica needs a node of its own.
replicas: 2
nodeSelector: {}
tolerations: []
# Empty makes a class that is scheduled before jobs, but never preempts one.
priorityClassName: ""

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

# For an API server that cannot reach pod addresses, as on EKS with an overlay network.
hostNetwork: false
# Used only with hostNetwork, where the kubelet has 10250.
hostPorts: {https: 10261, metrics: 10262}

tls:
  # Of each CA that jobpack makes for itself.
  caLifetime: 365d
  # A kubernetes.io/tls Secret to serve instead. It needs one of the next two.
  secretName: ""
  # The cert-manager Certificate that writes that Secret.
  certManagerCertificate: ""
  # The CA behind that Secret, in PEM: `--set-file tls.caBundle=ca.crt`.
  caBundle: ""

scheduler:
  enabled: true
  # Also the name of its Lease. Rules need no change: binpack follows it.
  name: jobpack-scheduler
  # Empty is the stock kube-scheduler of the cluster's own version. For EKS Distro, for example:
  # public.ecr.aws/eks-distro/kubernetes/kube-scheduler:v1.36.2-eks-1-36-7
  image: ""
  # How much each resource counts in a node's fullness, 1 to 100. Add GPUs as nvidia.com/gpu: 5.
  resourceWeights: {cpu: 1, memory: 1}
  # It caches every pod and node in the cluster. There is no limit, as being killed would stall jobs.
  resources:
    requests: {cpu: 100m, memory: 512Mi}

# Both need the Prometheus Operator. Metrics are served either way.
monitoring:
  podMonitor: false
  alerts: false
  # For both objects, where Prometheus selects by label.
  labels: {}
