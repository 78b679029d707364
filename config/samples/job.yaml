apiVersion: batch/v1
kind: Job
metadata:
  name: hello
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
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
            limits: {cpu: 1, memory: 256Mi}
