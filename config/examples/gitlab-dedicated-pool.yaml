# yaml-language-server: $schema=../rules.schema.json
# GitLab jobs on nodes of their own, labelled pool=ci and tainted dedicated=ci:NoSchedule.
# The runner itself is not a job, and stays where it is.
apiVersion: jobpack.io/v1alpha1
kind: Rules
rules:
  - name: ci-jobs
    match:
      workloads: [gitlab-runner]
    presets: [binpack, no-evict]
    set:
      tolerations:
        - {key: dedicated, value: ci, effect: NoSchedule}
      # GitLab sets no requests by default, and a job without them cannot be packed.
      defaultRequests: {cpu: "1", memory: 2Gi}
  - name: ci-pool
    match:
      workloads: [gitlab-runner]
    # Jobs that need a kind of node which the pool lacks. Held to the pool, they would never start.
    exclude:
      - nodeSelector: {kubernetes.io/arch: arm64}
      - nodeSelector: {kubernetes.io/os: windows}
      - resources: [nvidia.com/gpu, amd.com/gpu]
    set:
      nodePool: {labels: {pool: ci}, match: require}
