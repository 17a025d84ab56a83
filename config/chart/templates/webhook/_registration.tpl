{{/* A webhook for new pods. Takes root, and optIn: an expression on the namespace's opt-in label. */}}
{{- define "jobpack.registration.pods" -}}
{{ include "jobpack.registration.call" (dict "root" .root "service" "jobpack" "path" "/mutate") }}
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
    - {{ .optIn }}
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, {{ include "jobpack.namespace" .root | quote }}]
{{- end }}
