{{- if include "jobpack.companion" . }}
{{- $scheduler := dict "root" . "component" "scheduler" "name" "jobpack-scheduler" }}
{{- $subject := printf "{kind: ServiceAccount, name: jobpack-scheduler, namespace: %q}" (include "jobpack.namespace" .) }}
{{ include "jobpack.serviceAccount" $scheduler }}
{{- /* The built-in roles gain permissions with most releases. A copy would stop scheduling. */}}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "jobpack.metadata" (dict "root" $ "component" "scheduler" "name" (print "jobpack-" .) "clusterScoped" true) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
subjects:
  - {{ $subject }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "jobpack.metadata" (dict "root" . "component" "scheduler" "name" "jobpack-scheduler-authentication-reader" "namespace" "kube-system") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - {{ $subject }}
---
# The built-in role may create any Lease, but renew only the default scheduler's.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "jobpack.metadata" $scheduler | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote .Values.scheduler.name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "jobpack.metadata" $scheduler | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobpack-scheduler}
subjects:
  - {{ $subject }}
{{- end }}
