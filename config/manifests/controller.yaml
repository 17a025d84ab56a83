# Generated from config/chart by `make manifests`. Do not edit.
---
apiVersion: v1
kind: Service
metadata:
  name: jobpack-controller
  namespace: "jobpack"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: jobpack
spec:
  selector:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/component: controller
  ports:
    # A private GKE control plane reaches only 443 and 10250, and the first would need root.
    - {name: https, port: 10250, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobpack-controller
  namespace: "jobpack"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: jobpack
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/name: jobpack
  strategy:
    # The new pod stands by, and takes over with no gap.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: jobpack
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: jobpack-controller
      priorityClassName: "jobpack"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        {}
      terminationGracePeriodSeconds: 15
      containers:
        - name: controller
          args:
            - controller
            - --in-cluster
            - --namespace=jobpack
            - --listen=:10250
            - --metrics-listen=:9090
            - --scheduler-name=jobpack-scheduler
            - --ca-lifetime=365d
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
          image: "jobpack:0.2.0"
          imagePullPolicy: IfNotPresent
          ports:
            - {name: https, containerPort: 10250}
            - {name: metrics, containerPort: 9090}
          # On the plain port: a replica that is waiting for its certificate gains nothing by a restart.
          livenessProbe:
            httpGet: {port: metrics, path: /metrics}
            initialDelaySeconds: 10
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 250m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # In memory, because the serving key passes through it.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
