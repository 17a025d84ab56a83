# What matters of a job's pod. `kubectl get pod NAME -o yaml` gives yours: take out its nodeName,
# its environment and whatever jobpack added.
apiVersion: v1
kind: Pod
metadata:
  name: runner-ab3xk9qzm-project-42-concurrent-0-ca02062f
  labels:
    job.runner.gitlab.com/pod: runner-ab3xk9qzm-project-42-concurrent-0
  annotations:
    job.runner.gitlab.com/ref: feature/faster-cache
spec:
  containers:
    - {name: build, image: python}
    - {name: helper, image: gitlab-runner-helper}
