{{- $ports := ternary .Values.hostPorts (dict "https" 10250 "metrics" 9090) .Values.hostNetwork }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobpack
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobpack.labels" "webhook" | nindent 4 }}
spec:
  {{- include "jobpack.rollout" (list . "webhook") | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "jobpack.labels" "webhook" | nindent 8 }}
      annotations:
        # Or its emptyDir would keep a node up.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: jobpack
      {{- include "jobpack.podSpec" (list . "webhook") | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      # On SIGTERM it goes on serving for 5 s while the Service lets go of it, so there is no preStop.
      terminationGracePeriodSeconds: 15
      containers:
        - name: webhook
          image: {{ include "jobpack.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --in-cluster
            - --namespace={{ .Release.Namespace }}
            - --listen=:{{ $ports.https }}
            - --metrics-listen=:{{ $ports.metrics }}
            - --scheduler-name={{ .Values.scheduler.name }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/jobpack/tls/tls.crt
            - --tls-key=/etc/jobpack/tls/tls.key
            {{- else }}
            - --ca-lifetime={{ .Values.tls.caLifetime }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $ports.https }}}
            - {name: metrics, containerPort: {{ $ports.metrics }}}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            # Time to start and then see the Lease renewed: until then, its jobs would not be packed.
            initialDelaySeconds: 5
            periodSeconds: 2
            timeoutSeconds: 2
          # On the plain port: a replica that is waiting for its certificate gains nothing by a restart.
          livenessProbe:
            httpGet: {port: metrics, path: /metrics}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "jobpack.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/jobpack/tls, readOnly: true}
            {{- end }}
      volumes:
        # In memory, because the serving key passes through it.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
---
{{ include "jobpack.disruptionBudget" (list . "jobpack" "webhook") }}
