apiVersion: v1
kind: Service
metadata:
  name: jobpack
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobpack.labels" "webhook" | nindent 4 }}
spec:
  selector:
    {{- include "jobpack.labels" "webhook" | nindent 4 }}
  ports:
    # A private GKE control plane reaches only 443 and 10250, and the first would need root.
    - {name: https, port: 10250, targetPort: https}
