{{- if include "jobpack.companion" . }}
# Empty. Switching the companion off is an annotation on it, which the controller may write.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "jobpack.metadata" (dict "root" . "component" "controller" "name" "jobpack-switch") | nindent 2 }}
{{- end }}
