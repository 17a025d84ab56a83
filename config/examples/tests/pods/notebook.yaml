apiVersion: v1
kind: Pod
metadata:
  name: jupyter-student-01
  labels: {app: jupyterhub, component: singleuser-server}
spec:
  schedulerName: hub-user-scheduler
  containers:
    - name: notebook
      image: singleuser
      resources:
        requests: {memory: 1G}
