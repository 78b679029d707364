# After low-priority-jobs.yaml, this job preempts one of those.
apiVersion: batch/v1
kind: Job
metadata:
  name: deadline
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
    kueue.x-k8s.io/priority-class: urgent
spec:
  template:
    metadata:
      annotations:
        # The sandbox's nodes run no containers; this stands in for the sleep.
        sandbox.multikueue.dev/run-for: 1s
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "1"]
          resources:
            limits: {cpu: 4, nvidia.com/gpu: 8}
