apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: pi
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  sshAuthMountPath: /home/mpiuser/.ssh
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: mpioperator/mpi-pi:openmpi
              securityContext: {runAsUser: 1000}
              command: [mpirun, -n, "2", /home/mpiuser/pi]
              resources:
                limits: {cpu: 1, memory: 1Gi}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: mpioperator/mpi-pi:openmpi
              securityContext: {runAsUser: 1000}
              command: [/usr/sbin/sshd, -De, -f, /home/mpiuser/.sshd_config]
              resources:
                limits: {cpu: 1, memory: 1Gi}
