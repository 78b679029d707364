apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: notebook
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: head
            image: rayproject/ray:2.52.0
            resources:
              limits: {cpu: 1, memory: 4Gi}
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: rayproject/ray:2.52.0
              resources:
                limits: {cpu: 1, memory: 2Gi}
