# yaml-language-server: $schema=../rules.schema.json
# Builds prefer spot nodes, except on the main branch, where a reclaimed node would fail a release.
# For another cloud, use spot-eks, spot-aks or spot-karpenter, and its label in the last rule.
apiVersion: jobpack.io/v1alpha1
kind: Rules
rules:
  - name: ci-jobs
    match:
      workloads: [gitlab-runner]
    presets: [binpack, no-evict]
  - name: spot
    match:
      workloads: [gitlab-runner]
    exclude:
      annotations: {job.runner.gitlab.com/ref: main}
    presets: [spot-gke]
  # Spot nodes often have no taint, and packing draws a job to any node that is nearly full.
  - name: main-off-spot
    match:
      workloads: [gitlab-runner]
      annotations: {job.runner.gitlab.com/ref: main}
    set:
      nodePool: {labels: {cloud.google.com/gke-spot: "true"}, match: forbid}
