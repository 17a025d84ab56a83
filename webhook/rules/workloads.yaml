# How to recognise each system's pods. A pod belongs to a workload if it has any one signature:
#   labels   label keys, each with a regular expression for the whole value
#   without  label keys that the pod must not have
#   name     a regular expression for the whole name
#   role     job (the default); placeholder, which holds room for jobs; or assistant, which jobs follow

gitlab-runner:
  about: GitLab Runner jobs (13 on) and idle-capacity pause pods
  signatures:
    - labels: {job.runner.gitlab.com/pod: .*}
    # Before 17.9 this was the only label. The token's length varies.
    - labels: {pod: "runner-.*-project-[0-9]+-concurrent-[0-9]+"}
    - labels: {runner.gitlab.com/pause-pod: "true"}
      role: placeholder

gitlab-runner-manager:
  about: The runner itself, as its Helm chart deploys it
  signatures:
    - labels: {chart: "gitlab-runner-[0-9].*"}

jupyterhub:
  about: JupyterHub user servers and their placeholders
  signatures:
    - labels: {component: singleuser-server}
    - labels: {app.kubernetes.io/component: singleuser-server}
    # KubeSpawner's component_label can rename the component.
    - labels: {hub.jupyter.org/servername: .*, hub.jupyter.org/username: .*}
    - labels: {component: user-placeholder}
      role: placeholder
    - labels: {app.kubernetes.io/component: user-placeholder}
      role: placeholder

jupyterhub-core:
  about: JupyterHub's hub, proxy and user scheduler
  signatures:
    - labels: {component: &core hub|proxy|autohttps|user-scheduler, app: jupyterhub}
    - labels: {app.kubernetes.io/component: *core, app.kubernetes.io/name: jupyterhub}

github-actions:
  about: Actions Runner Controller runners and their job containers, not the listener
  signatures:
    - labels: {actions-ephemeral-runner: "True"}
    - labels: {actions-runner: .*}
    - labels: {runner-pod: .*}

jenkins:
  about: Agents of the Jenkins Kubernetes plugin
  signatures:
    - labels: {kubernetes.jenkins.io/controller: .*}
    - labels: {jenkins/label: .*}

tekton:
  about: TaskRun pods and the affinity assistant that they must share a node with
  signatures:
    - labels: {tekton.dev/taskRun: .*}
    - labels: {tekton.dev/pipelineRun: .*, app.kubernetes.io/component: affinity-assistant}
      role: assistant

argo-workflows:
  about: Argo Workflows steps, not the agent or artifact clean-up
  signatures:
    - labels: {workflows.argoproj.io/workflow: .*}
      without: [workflows.argoproj.io/component]

buildkite:
  about: Jobs of Buildkite's agent stack
  signatures:
    - labels: {buildkite.com/job-uuid: .*}

woodpecker:
  about: Woodpecker CI steps
  signatures:
    - labels: {woodpecker-ci.org/step: .*}
    - labels: {step: .*} # before 3.5
      name: wp-.*

drone:
  about: Drone pipelines
  signatures:
    - labels: {io.drone: "true"}

prow:
  about: Prow jobs
  signatures:
    - labels: {created-by-prow: "true"}

spark:
  about: Spark drivers and executors
  signatures:
    - labels: {spark-role: driver|executor}

airflow:
  about: Tasks of Airflow's KubernetesExecutor and KubernetesPodOperator
  signatures:
    - labels: {kubernetes_executor: "True"}
    - labels: {kubernetes_pod_operator: "True"}

dask:
  about: Dask operator workers and job runners, not the scheduler
  signatures:
    - labels: {dask.org/component: worker|job-runner}

job:
  about: Pods of any Kubernetes Job or CronJob
  signatures:
    - labels: {batch.kubernetes.io/job-name: .*}
    - labels: {job-name: .*}
