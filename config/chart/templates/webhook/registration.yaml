{{- $hasMatchConditions := semverCompare ">=1.28" (include "jobpack.kubeVersion" .) }}
{{- if and .Values.namespacePrefixes (not $hasMatchConditions) }}
{{- fail "namespacePrefixes needs Kubernetes 1.28 or later" }}
{{- end }}
{{- $caSources := len (compact (list .Values.tls.caBundle .Values.tls.certManagerCertificate)) }}
{{- if ne $caSources (ternary 0 1 (empty .Values.tls.secretName)) }}
{{- fail "tls.secretName goes with exactly one of tls.certManagerCertificate and tls.caBundle" }}
{{- end }}
{{- $webhook := dict "root" . "component" "webhook" "name" "jobpack" }}
{{- /* For doctor and drift, which cannot evaluate the match condition. */}}
{{- $annotations := dict }}
{{- with .Values.namespacePrefixes }}
{{- $_ := set $annotations "jobpack.io/namespace-prefixes" (join "," .) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "jobpack.registration.metadata" (merge (dict "annotations" $annotations) $webhook) | nindent 2 }}
webhooks:
  - name: pods.jobpack.io
    {{- include "jobpack.registration.pods" (dict "root" . "optIn" `{key: jobpack.io/enabled, operator: In, values: ["true"]}`) | nindent 4 }}
  {{- with .Values.namespacePrefixes }}
  - name: prefixed-pods.jobpack.io
    {{- include "jobpack.registration.pods" (dict "root" $ "optIn" `{key: jobpack.io/enabled, operator: NotIn, values: ["true", "false"]}`) | nindent 4 }}
    matchConditions:
      - name: namespace-prefix
        expression: {{ printf "%s.exists(prefix, request.namespace.startsWith(prefix))" (toJson .) | quote }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "jobpack.registration.metadata" $webhook | nindent 2 }}
webhooks:
  - name: rules.jobpack.io
    {{- include "jobpack.registration.call" (dict "root" . "service" "jobpack" "path" "/validate") | nindent 4 }}
    # A mebibyte of rules takes seconds to check.
    timeoutSeconds: 10
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ include "jobpack.namespace" . | quote }}
    {{- if $hasMatchConditions }}
    matchConditions:
      - name: the-rules
        expression: has(object.metadata.name) && object.metadata.name == "jobpack-rules"
    {{- end }}
  {{- if include "jobpack.companion" . }}
  {{- include "jobpack.controller.webhooks" . | nindent 2 }}
  {{- end }}
