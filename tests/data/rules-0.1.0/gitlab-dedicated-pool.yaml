# GitLab jobs on nodes of their own, labelled pool=ci and tainted dedicated=ci:NoSchedule.
# The runner itself is not a job, and stays where it is.
apiVersion: jobpack.io/v1alpha1
kind: Rules
presets:
  ci-pool:
    nodePool: {labels: {pool: ci}, match: require}
    tolerations:
      - {key: dedicated, value: ci, effect: NoSchedule}
rules:
  - name: ci-jobs
    match:
      workloads: [gitlab-runner]
    presets: [binpack, no-evict, ci-pool]
    set:
      # GitLab sets no requests by default, and a job without them cannot be packed.
      defaultRequests: {cpu: "1", memory: 2Gi}
