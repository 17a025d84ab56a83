{{/* Takes a component: webhook or scheduler. */}}
{{- define "jobpack.labels" -}}
app.kubernetes.io/name: jobpack
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The cluster's version without a provider's suffix, such as -eks-a737599 or -gke.1038001. */}}
{{- define "jobpack.kubeVersion" -}}
{{- $version := semver .Capabilities.KubeVersion.Version -}}
v{{ $version.Major }}.{{ $version.Minor }}.{{ $version.Patch }}
{{- end }}

{{- define "jobpack.image" -}}
{{- if regexMatch ":[^/]*$" .Values.image.repository }}
{{- fail "image.repository takes no tag; give that as image.tag" }}
{{- end }}
{{- $tag := .Values.image.tag | default .Chart.AppVersion }}
{{- /* In a values file, Helm reads 20260131 as 2.0260131e+07. */}}
{{- .Values.image.repository }}:{{ ternary (int64 $tag) $tag (kindIs "float64" $tag) }}
{{- end }}

{{/* What both Deployments have in common. Takes (list $ component). */}}
{{- define "jobpack.rollout" -}}
replicas: {{ (first .).Values.replicas }}
selector:
  matchLabels:
    {{- include "jobpack.labels" (last .) | nindent 4 }}
strategy:
  # Replicas cannot share a node, so a surge would wait for a node that may never come.
  rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
{{- end }}

{{/* What both pod specs have in common. Takes (list $ component). */}}
{{- define "jobpack.podSpec" -}}
{{- $values := (first .).Values -}}
priorityClassName: {{ $values.priorityClassName | default "jobpack" | quote }}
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
            {{- include "jobpack.labels" (last .) | nindent 12 }}
nodeSelector:
  {{- merge (dict) $values.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
{{- with $values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "jobpack.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes (list $ name component). */}}
{{- define "jobpack.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ index . 1 }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "jobpack.labels" (last .) | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "jobpack.labels" (last .) | nindent 6 }}
{{- end }}
