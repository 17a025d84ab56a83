# Generated from config/chart by `make manifests`. Do not edit.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: jobpack
  labels:
    app.kubernetes.io/name: jobpack
description: jobpack's own pods go first in the queue, but never preempt a job.
value: 1000000000
preemptionPolicy: Never
