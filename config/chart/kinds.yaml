# What RBAC and webhooks are derived from. The templates and chart.go both read this file.
#
#   gated:        the kind has no managedBy, so a scheduling gate holds its Pods on the management cluster
#   dispatchedAs: the framework whose objects are copied in its place
#   children:     what stands between the job and its Pods; read to prove that a Pod is our copy's
frameworks:
  batch/job: {group: batch, version: v1, resource: jobs}
  jobset.x-k8s.io/jobset: {group: jobset.x-k8s.io, version: v1alpha2, resource: jobsets, children: [batch/job]}
  kubeflow.org/mpijob: {group: kubeflow.org, version: v2beta1, resource: mpijobs, children: [batch/job]}
  kubeflow.org/pytorchjob: {group: kubeflow.org, version: v1, resource: pytorchjobs}
  kubeflow.org/tfjob: {group: kubeflow.org, version: v1, resource: tfjobs}
  kubeflow.org/xgboostjob: {group: kubeflow.org, version: v1, resource: xgboostjobs}
  kubeflow.org/paddlejob: {group: kubeflow.org, version: v1, resource: paddlejobs}
  kubeflow.org/jaxjob: {group: kubeflow.org, version: v1, resource: jaxjobs}
  trainer.kubeflow.org/trainjob: {group: trainer.kubeflow.org, version: v1alpha1, resource: trainjobs, children: [jobset.x-k8s.io/jobset, batch/job]}
  ray.io/rayjob: {group: ray.io, version: v1, resource: rayjobs, children: [ray.io/raycluster, batch/job]}
  ray.io/raycluster: {group: ray.io, version: v1, resource: rayclusters}
  ray.io/rayservice: {group: ray.io, version: v1, resource: rayservices, children: [ray.io/raycluster]}
  workload.codeflare.dev/appwrapper: {group: workload.codeflare.dev, version: v1beta2, resource: appwrappers, children: [batch/job]}
  pod: {group: "", version: v1, resource: pods, gated: true}
  deployment: {group: apps, version: v1, resource: deployments, gated: true, dispatchedAs: pod}
  statefulset: {group: apps, version: v1, resource: statefulsets, gated: true}
  leaderworkerset.x-k8s.io/leaderworkerset: {group: leaderworkerset.x-k8s.io, version: v1, resource: leaderworkersets, gated: true, children: [statefulset]}

# What a worker grants.
worker:
  jobVerbs: [get, list, watch, create, patch, delete]
  rules:
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, watch, create, patch, delete]}
    # Placement.
    - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, clusterqueues, cohorts, resourceflavors], verbs: [list, watch]}
    - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
    # A job's Pods, logs and Events, for the CLI.
    - {apiGroups: [""], resources: [pods], verbs: [get, list]}
    - {apiGroups: [""], resources: [pods/log], verbs: [get]}
    - {apiGroups: [""], resources: [events], verbs: [list]}
    - {nonResourceURLs: [/readyz], verbs: [get]}
  # A gated kind's status comes back through its Pods.
  gatedRules:
    - {apiGroups: [""], resources: [pods], verbs: [watch]}
