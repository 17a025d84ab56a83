apiVersion: jobpack.io/v1alpha1
kind: Tests
rules: ../spot-nodes.yaml
tests:
  - name: a branch's build may run on spot nodes, and on others
    pod: pods/gitlab-job.yaml
    expect:
      rules: [ci-jobs, spot]
      runsOn:
        - &spot-node
          labels: {cloud.google.com/gke-spot: "true"}
          taints: [{key: cloud.google.com/gke-spot, value: "true", effect: NoSchedule}]
        - labels: {}
      warnings: [does not request cpu]

  - name: a build of main stays off spot nodes, tainted or not
    pod:
      metadata:
        labels: {job.runner.gitlab.com/pod: release}
        annotations: {job.runner.gitlab.com/ref: main}
      spec:
        containers: [{name: build}]
    expect:
      rules: [ci-jobs, main-off-spot]
      runsOn:
        - labels: {}
      keptOff:
        - *spot-node
        - labels: {cloud.google.com/gke-spot: "true"}
