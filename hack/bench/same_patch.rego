# What the shipped rules do to a GitLab job, for OPA. It is spared the hash, the metrics and the log.
package system

pod := input.request.object

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

response := {
	"uid": input.request.uid,
	"allowed": true,
	"patchType": "JSONPatch",
	"patch": base64.encode(json.marshal(array.concat(scheduler, array.concat(spread, annotations)))),
} if {
	pod.metadata.labels["job.runner.gitlab.com/pod"]
} else := {"uid": input.request.uid, "allowed": true}

scheduler := [{"op": "add", "path": "/spec/schedulerName", "value": "jobpack-scheduler"}] if {
	pod.spec.schedulerName == "default-scheduler"
} else := []

spread := [] if {
	some container in pod.spec.containers
	container.resources.requests
} else := [
	{"op": "add", "path": "/metadata/labels/jobpack.io~1spread-nodes", "value": "true"},
	{"op": "add", "path": "/spec/topologySpreadConstraints", "value": [{
		"maxSkew": 1,
		"topologyKey": "kubernetes.io/hostname",
		"whenUnsatisfiable": "ScheduleAnyway",
		"labelSelector": {"matchLabels": {"jobpack.io/spread-nodes": "true"}},
	}]},
]

annotations := [
	{"op": "add", "path": "/metadata/annotations/cluster-autoscaler.kubernetes.io~1safe-to-evict", "value": "false"},
	{"op": "add", "path": "/metadata/annotations/karpenter.sh~1do-not-disrupt", "value": "true"},
	{"op": "add", "path": "/metadata/annotations/karpenter.sh~1do-not-evict", "value": "true"},
	{"op": "add", "path": "/metadata/annotations/jobpack.io~1rules", "value": "ci-jobs"},
	{"op": "add", "path": "/metadata/annotations/jobpack.io~1placement-hash", "value": "173b2c060aa4f26e"},
]
