# It fits the management cluster's quota, and no worker's. kubectl multikueue why job/giant says so.
apiVersion: batch/v1
kind: Job
metadata:
  name: giant
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "120"]
          resources:
            limits: {cpu: 4, nvidia.com/gpu: 16}
