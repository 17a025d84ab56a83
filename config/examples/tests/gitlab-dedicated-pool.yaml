apiVersion: jobpack.io/v1alpha1
kind: Tests
rules: ../gitlab-dedicated-pool.yaml
tests:
  - name: a job is packed onto the CI pool, and nowhere else
    pod: pods/gitlab-job.yaml
    expect:
      rules: [ci-jobs, ci-pool]
      spec:
        schedulerName: jobpack-scheduler
        tolerations:
          - {key: dedicated, value: ci, effect: NoSchedule}
      runsOn:
        - labels: {pool: ci}
          taints: [{key: dedicated, value: ci, effect: NoSchedule}]
      keptOff:
        - labels: {pool: web}

  - name: a job gets requests, and is not evicted
    pod: pods/gitlab-job.yaml
    expect:
      requests: {cpu: 1, memory: 2Gi}
      metadata:
        annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
      warnings: []

  - name: an arm64 job may use another pool
    pod:
      metadata:
        labels: {job.runner.gitlab.com/pod: cross}
      spec:
        nodeSelector: {kubernetes.io/arch: arm64}
        containers: [{name: build}]
    expect:
      rules: [ci-jobs]
      runsOn:
        - labels: {pool: arm, kubernetes.io/arch: arm64}

  - name: the runner itself is left alone
    pod:
      metadata:
        labels: {chart: gitlab-runner-0.86.0}
      spec:
        containers: [{name: runner}]
    expect:
      unchanged: true
