# Check an edit with `jobpack check`, and list the presets with `jobpack presets`.
apiVersion: jobpack.io/v1alpha1
kind: Rules
rules:
  - name: ci-jobs
    match:
      workloads: [gitlab-runner]
    presets: [binpack, no-evict]
  - name: notebooks
    match:
      workloads: [jupyterhub]
    presets: [binpack, no-evict]
