# Builds prefer spot nodes, except on the main branch, where a reclaimed node would fail a release.
# For another cloud, use spot-eks, spot-aks or spot-karpenter.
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
