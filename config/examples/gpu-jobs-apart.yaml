# yaml-language-server: $schema=../rules.schema.json
# Jobs that request a GPU go to the GPU pool, and no other job takes up room there.
apiVersion: jobpack.io/v1alpha1
kind: Rules
rules:
  - name: gpu-jobs
    match:
      workloads: &jobs [gitlab-runner, jupyterhub]
      resources: &gpus [nvidia.com/gpu, amd.com/gpu]
    presets: [binpack, no-evict]
    set:
      nodePool: {labels: {pool: gpu}, match: require}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
  - name: other-jobs
    match:
      workloads: *jobs
    exclude:
      resources: *gpus
    presets: [binpack, no-evict]
    set:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: pool, operator: NotIn, values: [gpu]}
