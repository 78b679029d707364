image:
  tag: kind
  pullPolicy: Never
# Three clusters share one small machine.
resources:
  requests:
    cpu: 100m
