apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  template:
    metadata:
      annotations:
        # The sandbox's nodes run no containers; this stands in for the sleep.
        sandbox.multikueue.dev/run-for: 120s
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "120"]
          resources:
            limits: {cpu: 2, memory: 4Gi}
