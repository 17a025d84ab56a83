{{- /*
The controller reviews the creation of these two hooks. If the companion is about to go, it stops
new jobs going there, and refuses the hook while pods still wait. Unlike a Job, that needs no image
and no room, and Helm prints the reason. They are rendered with the companion off too, as a rollback
runs the hooks of the revision that it goes back to.
*/}}
{{- $stays := ternary .Values.scheduler.name "" (not (empty (include "jobpack.companion" .))) }}
{{- $hooks := list
  (dict "name" "jobpack-before-upgrade" "events" "pre-upgrade,pre-rollback" "stays" $stays)
  (dict "name" "jobpack-before-uninstall" "events" "pre-delete" "stays" "")
}}
{{- range $hooks }}
{{- $annotations := dict "helm.sh/hook" .events "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "jobpack.metadata" (dict "root" $ "component" "controller" "name" .name "labels" (dict "jobpack.io/hook" "switch-off") "annotations" $annotations) | nindent 2 }}
data:
  # The companion's name afterwards, or nothing.
  scheduler: {{ quote .stays }}
{{- end }}
