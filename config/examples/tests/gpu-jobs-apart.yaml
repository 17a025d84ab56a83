apiVersion: jobpack.io/v1alpha1
kind: Tests
rules: ../gpu-jobs-apart.yaml
tests:
  - name: a job that requests a GPU goes to the GPU pool
    pod:
      metadata:
        labels: {job.runner.gitlab.com/pod: train}
      spec:
        containers:
          - name: build
            resources:
              limits: {cpu: 4, nvidia.com/gpu: 1}
    expect:
      rules: [gpu-jobs]
      runsOn:
        - labels: {pool: gpu}
          taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
      keptOff:
        - labels: {pool: general}

  - name: another job stays off GPU nodes, even untainted ones
    pod: pods/notebook.yaml
    expect:
      rules: [other-jobs]
      runsOn:
        - labels: {pool: general}
      keptOff:
        - labels: {pool: gpu}
