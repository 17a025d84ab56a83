{{- with .Values.rules }}
{{- $text := ternary . (print (toYaml .) "\n") (kindIs "string" .) }}
{{- $namespace := include "jobpack.namespace" $ }}
{{- $checksum := sha256sum $text | trunc 12 }}
{{- $live := lookup "v1" "ConfigMap" $namespace "jobpack-rules" }}
{{- $liveText := dig "data" "rules.yaml" "" $live }}
{{- $liveChecksum := sha256sum $liveText | trunc 12 }}
{{- /* Safe to replace: the same rules, those in Helm's history, and the untouched shipped rules. */}}
{{- $annotations := dig "metadata" "annotations" (dict) $live }}
{{- $inHistory := ternary (get $annotations "jobpack.io/helm-checksum") "" $.Release.IsUpgrade }}
{{- $safe := list $checksum $inHistory (get $annotations "jobpack.io/shipped-checksum") (trimPrefix "edit-" $.Values.discardEditedRules) }}
{{- if and $liveText (not (has $liveChecksum $safe)) }}
{{- fail (printf "\n\nThe rules in the cluster were edited outside Helm or outlived an uninstall, and this would replace them. To keep them, pass them to Helm:\n\n  kubectl -n %s get configmap jobpack-rules -o jsonpath='{.data.rules\\.yaml}' > live-rules.yaml\n\nTo replace them, add --set discardEditedRules=edit-%s --take-ownership (and with Helm 4, --force-conflicts)." $namespace $liveChecksum) }}
{{- end }}
{{- /* Rules outlive an uninstall, and an upgrade that no longer passes them. */}}
{{- $ours := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := set $ours "jobpack.io/owner" "Helm. Change these rules with helm upgrade --set-file rules=FILE." }}
{{- $_ := set $ours "jobpack.io/helm-checksum" $checksum }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "jobpack.metadata" (dict "root" $ "name" "jobpack-rules" "annotations" $ours) | nindent 2 }}
data:
  rules.yaml: {{ toJson $text }}
{{- end }}
