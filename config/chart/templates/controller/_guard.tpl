{{/* The controller's entries in the ValidatingWebhookConfiguration. */}}
{{- define "jobpack.controller.webhooks" -}}
{{- $call := dict "root" . "service" "jobpack-controller" "sideEffects" "NoneOnDryRun" -}}
# The guard. It has no selectors, as a pod of any namespace can take the room on a node.
- name: bindings.jobpack.io
  {{- include "jobpack.registration.call" (merge (dict "path" "/bind") $call) | nindent 2 }}
  timeoutSeconds: 1
  rules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods/binding, bindings]
      operations: [CREATE]
      scope: Namespaced
# Reviews the chart's hooks, so that Helm does not remove a scheduler that pods are waiting for.
- name: switch-off.jobpack.io
  {{- include "jobpack.registration.call" (merge (dict "path" "/switch-off") $call) | nindent 2 }}
  timeoutSeconds: 30
  rules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [configmaps]
      operations: [CREATE]
      scope: Namespaced
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: {{ include "jobpack.namespace" . | quote }}
  objectSelector:
    matchLabels:
      jobpack.io/hook: switch-off
{{- end }}
