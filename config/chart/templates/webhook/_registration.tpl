{{- define "jobpack.registration.metadata" -}}
name: jobpack
labels:
  {{- include "jobpack.labels" "webhook" | nindent 2 }}
annotations:
  # Or AKS rewrites the namespaceSelector, which is drift to GitOps and a conflict to Helm 4.
  admissions.enforcer/disabled: "true"
  {{- with .Values.tls.certManagerCertificate }}
  cert-manager.io/inject-ca-from: {{ print $.Release.Namespace "/" . | quote }}
  {{- end }}
{{- end }}

{{/* How the API server calls us. Takes (list $ path). */}}
{{- define "jobpack.registration.call" -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
clientConfig:
  service: {name: jobpack, namespace: {{ quote (first .).Release.Namespace }}, port: 10250, path: {{ last . }}}
  {{- with (first .).Values.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}

{{/* A webhook for new pods. Takes (list $ expression), which selects by the opt-in label. */}}
{{- define "jobpack.registration.pods" -}}
{{ include "jobpack.registration.call" (list (first .) "/mutate") }}
# KubeSpawner gives a pod's creation 3 s, so even a hung webhook must be given up on before that.
timeoutSeconds: 2
reinvocationPolicy: IfNeeded
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
objectSelector:
  matchExpressions:
    - {key: jobpack.io/skip, operator: NotIn, values: ["true"]}
namespaceSelector:
  matchExpressions:
    - {{ last . }}
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, {{ quote (first .).Release.Namespace }}]
{{- end }}
