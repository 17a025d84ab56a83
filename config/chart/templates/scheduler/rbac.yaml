{{- if .Values.scheduler.enabled }}
{{- $namespace := quote .Release.Namespace }}
{{- $labels := include "jobpack.labels" "scheduler" }}
{{- $subject := printf "{kind: ServiceAccount, name: jobpack-scheduler, namespace: %s}" $namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobpack-scheduler
  namespace: {{ $namespace }}
  labels:
    {{- $labels | nindent 4 }}
{{- /* The built-in roles gain permissions with most releases. A copy would stop scheduling. */}}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobpack-{{ . }}
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
subjects:
  - {{ $subject }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobpack-scheduler-authentication-reader
  namespace: kube-system
  labels:
    {{- $labels | nindent 4 }}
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
  name: jobpack-scheduler
  namespace: {{ $namespace }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote .Values.scheduler.name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobpack-scheduler
  namespace: {{ $namespace }}
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobpack-scheduler}
subjects:
  - {{ $subject }}
{{- end }}
