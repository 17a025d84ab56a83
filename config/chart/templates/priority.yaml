{{- $needed := false }}
{{- range list "webhook" "scheduler" "controller" }}
  {{- if not (include "jobpack.settings" (dict "root" $ "component" .) | fromYaml).priorityClassName }}
    {{- $needed = true }}
  {{- end }}
{{- end }}
{{- if $needed }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "jobpack.metadata" (dict "root" . "name" "jobpack" "clusterScoped" true) | nindent 2 }}
description: jobpack's own pods go first in the queue, but never preempt a job.
value: 1000000000
preemptionPolicy: Never
{{- end }}
