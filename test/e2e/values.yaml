# The chart's values for the kinds that the suite submits.
config:
  integrations:
    frameworks:
      - batch/job
      - jobset.x-k8s.io/jobset
      - kubeflow.org/mpijob
      - ray.io/rayjob
      - pod
      - deployment
      - statefulset
