apiVersion: jobpack.io/v1alpha1
kind: Tests
rules: ../fleet.yaml
tests:
  - name: a small job is sized and packed, and may use either Linux pool, spot or not
    pod: pods/gitlab-job.yaml
    expect:
      rules: [jobs, small, branches]
      spec: {schedulerName: jobpack-scheduler}
      requests: {cpu: 1100m, memory: 2176Mi}
      warnings: []
      runsOn:
        - &small
          labels: {pool: ci}
          taints: &ci [{key: dedicated, value: ci, effect: NoSchedule}]
        - &spot {labels: {pool: ci, karpenter.sh/capacity-type: spot}, taints: *ci}
        - &large {labels: {pool: ci-large}, taints: *ci}
      keptOff:
        - labels: {pool: web}
        - &arm {labels: {pool: ci-arm, kubernetes.io/arch: arm64}, taints: *ci}
        - &windows {labels: {pool: ci-windows, kubernetes.io/os: windows}, taints: *ci}

  - name: a job tagged large gets more, on the large pool
    pod:
      metadata:
        labels: &job {job.runner.gitlab.com/pod: example}
        annotations: {ci.example.com/tags: '["linux","large"]'}
      spec:
        containers: [{name: build}]
    expect:
      requests: {cpu: 8, memory: 24Gi}
      runsOn: [*large]
      keptOff: [*small]

  - name: each service gets its own requests
    pod:
      metadata: {labels: *job}
      spec:
        containers: [{name: build}, {name: svc-0, image: postgres}, {name: svc-1, image: redis}]
    expect:
      requests: {cpu: 1500m, memory: 3Gi}

  - name: Docker in Docker runs under sysbox
    pod:
      metadata: {labels: *job}
      spec:
        containers: [{name: build, image: "docker:28"}, {name: svc-0, image: "docker:28-dind"}]
    expect:
      rules: [jobs, dind, branches]
      spec: {runtimeClassName: sysbox}

  - name: an arm64 job runs on the Arm pool
    pod:
      metadata: {labels: *job}
      spec:
        nodeSelector: {kubernetes.io/arch: arm64}
        containers: [{name: build}]
    expect:
      runsOn: [*arm]

  - name: a Windows job runs on the Windows pool
    pod:
      metadata: {labels: *job}
      spec:
        nodeSelector: {kubernetes.io/os: windows}
        containers: [{name: build}]
    expect:
      runsOn: [*windows]

  - name: a GPU job runs on the GPU pool
    pod:
      metadata: {labels: *job}
      spec:
        containers: [{name: build, resources: {limits: {nvidia.com/gpu: 1}}}]
    expect:
      runsOn:
        - labels: {pool: ci-gpu}
          taints:
            - {key: dedicated, value: ci, effect: NoSchedule}
            - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
      keptOff: [*small]

  - name: a release goes first, and stays off spot nodes
    pod:
      metadata:
        labels: *job
        annotations: {job.runner.gitlab.com/ref: v1.4.0, ci.example.com/pipeline-source: push}
      spec:
        containers: [{name: build}]
    expect:
      spec: {priorityClassName: ci-first}
      runsOn: [*small]
      keptOff: [*spot]

  - name: the nightly build of main stays off spot nodes, but waits its turn
    pod:
      metadata:
        labels: *job
        annotations: {job.runner.gitlab.com/ref: main, ci.example.com/pipeline-source: schedule}
      spec:
        containers: [{name: build}]
    expect:
      rules: [jobs, small, releases]
      keptOff: [*spot]
