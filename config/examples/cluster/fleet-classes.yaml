# The classes that fleet.yaml names.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: ci-first
description: Goes first in the queue, but never takes a running job's place.
value: 1000
preemptionPolicy: Never
---
# Sysbox's own install makes a class like this, and labels its nodes.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: sysbox
handler: sysbox-runc
scheduling:
  nodeSelector: {sysbox-runtime: running}
