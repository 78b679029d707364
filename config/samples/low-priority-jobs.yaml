# Two jobs of low priority that take every GPU of the two workers.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep-1
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
    kueue.x-k8s.io/priority-class: low
spec:
  template:
    metadata:
      annotations:
        # The sandbox's nodes run no containers; this stands in for the sleep.
        sandbox.multikueue.dev/run-for: 3600s
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits: {cpu: 4, nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep-2
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
    kueue.x-k8s.io/priority-class: low
spec:
  template:
    metadata:
      annotations:
        # The sandbox's nodes run no containers; this stands in for the sleep.
        sandbox.multikueue.dev/run-for: 3600s
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits: {cpu: 4, nvidia.com/gpu: 8}
