{{- $labels := merge (dict "app.kubernetes.io/name" "jobpack") .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: jobpack
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "jobpack.labels" "webhook" | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: jobpack
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  groups:
    - name: jobpack
      rules:
        - alert: JobpackDown
          expr: absent(jobpack_rules_state)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: No replica reports. Jobs still run, but get no placement.
        - alert: JobpackBadRules
          expr: jobpack_rules_state{state!="current"} == 1
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: The rules are not valid. Run jobpack doctor to see the lines.
        - alert: JobpackErrors
          expr: increase(jobpack_decisions_total{outcome="error"}[10m]) > 0
          labels: {severity: warning}
          annotations:
            summary: Pods went through unchanged after an error. The webhook's log has the reason.
        - alert: JobpackCacheStale
          expr: jobpack_cache_age_seconds > 120
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A replica cannot follow the API server. Its log has the reason.
        - alert: JobpackCertificateExpiring
          expr: jobpack_certificate_expiry_timestamp_seconds - time() < 7 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A serving certificate is missing or expires within a week.
        {{- if .Values.scheduler.enabled }}
        - alert: JobpackSchedulerDown
          expr: max(jobpack_scheduler_alive) == 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: The scheduler is down. New jobs are not packed, and jobs already sent to it wait.
        {{- end }}
{{- end }}
