{{- if .Values.scheduler.enabled }}
{{- $configuration := include "jobpack.scheduler.configuration" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobpack-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobpack.labels" "scheduler" | nindent 4 }}
data:
  config.yaml: |
    {{- $configuration | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobpack-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobpack.labels" "scheduler" | nindent 4 }}
spec:
  {{- include "jobpack.rollout" (list . "scheduler") | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "jobpack.labels" "scheduler" | nindent 8 }}
      annotations:
        # It reads its configuration only at start.
        jobpack.io/configuration-checksum: {{ sha256sum $configuration | trunc 12 | quote }}
    spec:
      serviceAccountName: jobpack-scheduler
      {{- include "jobpack.podSpec" (list . "scheduler") | nindent 6 }}
      containers:
        - name: kube-scheduler
          image: {{ .Values.scheduler.image | default (print "registry.k8s.io/kube-scheduler:" (include "jobpack.kubeVersion" .)) | quote }}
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
            {{- toYaml .Values.scheduler.resources | nindent 12 }}
          {{- include "jobpack.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: configuration, mountPath: /etc/jobpack/scheduler, readOnly: true}
      volumes:
        - name: configuration
          configMap: {name: jobpack-scheduler}
---
{{ include "jobpack.disruptionBudget" (list . "jobpack-scheduler" "scheduler") }}
{{- end }}
