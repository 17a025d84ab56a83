# Generated from config/chart by `make manifests`. Do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobpack-scheduler
  namespace: "jobpack"
  labels:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/component: scheduler
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: jobpack
      app.kubernetes.io/component: scheduler
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobpack-scheduler
  namespace: "jobpack"
  labels:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/component: scheduler
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobpack-scheduler
  namespace: "jobpack"
  labels:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/component: scheduler
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceName: "jobpack-scheduler"
      resourceNamespace: "jobpack"
    # Above 100 nodes the default looks at a sample, which can miss the fullest node.
    percentageOfNodesToScore: 100
    profiles:
      - schedulerName: "jobpack-scheduler"
        # Scoring only. Autoscalers simulate the stock filters.
        plugins:
          score:
            disabled:
              - name: NodeResourcesBalancedAllocation
              - name: ImageLocality
              - name: VolumeBinding
            # The stock order, ten times stronger: fullness decides only among equally wanted nodes.
            enabled:
              - {name: TaintToleration, weight: 30}
              - {name: NodeAffinity, weight: 20}
              - {name: InterPodAffinity, weight: 20}
              - {name: PodTopologySpread, weight: 20}
              - {name: NodeResourcesFit, weight: 1}
        pluginConfig:
          - name: NodeResourcesFit
            args:
              scoringStrategy:
                type: MostAllocated
                resources:
                  - {name: "cpu", weight: 1}
                  - {name: "memory", weight: 1}
          # No spreading for pods that a Service happens to select. A pod's own constraints still count.
          - name: PodTopologySpread
            args:
              defaultingType: List
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobpack-kube-scheduler
  labels:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: jobpack-scheduler, namespace: "jobpack"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobpack-volume-scheduler
  labels:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: jobpack-scheduler, namespace: "jobpack"}
---
# The built-in role may create any Lease, but renew only the default scheduler's.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobpack-scheduler
  namespace: "jobpack"
  labels:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/component: scheduler
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["jobpack-scheduler"]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobpack-scheduler-authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/component: scheduler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - {kind: ServiceAccount, name: jobpack-scheduler, namespace: "jobpack"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobpack-scheduler
  namespace: "jobpack"
  labels:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobpack-scheduler}
subjects:
  - {kind: ServiceAccount, name: jobpack-scheduler, namespace: "jobpack"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobpack-scheduler
  namespace: "jobpack"
  labels:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/component: scheduler
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: jobpack
      app.kubernetes.io/component: scheduler
  strategy:
    # Replicas cannot share a node, so a surge would wait for a node that may never come.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jobpack
        app.kubernetes.io/component: scheduler
      annotations:
        # It reads its configuration only at start.
        jobpack.io/configuration-checksum: "721564c62b34"
    spec:
      serviceAccountName: jobpack-scheduler
      priorityClassName: "jobpack"
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: jobpack
                  app.kubernetes.io/component: scheduler
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: kube-scheduler
          image: "registry.k8s.io/kube-scheduler:v1.34.3"
          command: [/usr/local/bin/kube-scheduler]
          args:
            - --config=/etc/jobpack/scheduler/config.yaml
          ports:
            - {name: https, containerPort: 10259}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
          # It fails in a leader that has stopped renewing its Lease.
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            initialDelaySeconds: 15
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /etc/jobpack/scheduler, readOnly: true}
      volumes:
        - name: configuration
          configMap: {name: jobpack-scheduler}
