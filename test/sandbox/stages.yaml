# What KWOK does in a kubelet's place. nodes.go describes the annotations.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-start
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - {key: .status.phase, operator: In, values: [Pending]}
    - {key: '.metadata.annotations["sandbox.multikueue.dev/pod"]', operator: NotIn, values: [Pending]}
  next:
    statusTemplate: |
      {{ $now := Now | Quote }}
      phase: Running
      startTime: {{ $now }}
      hostIP: {{ index (NodeIPsWith .spec.nodeName) 0 | Quote }}
      podIP: {{ index (PodIPsWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace) 0 | Quote }}
      conditions:
      - {type: Initialized, status: "True", lastTransitionTime: {{ $now }}}
      - {type: ContainersReady, status: "True", lastTransitionTime: {{ $now }}}
      - {type: Ready, status: "True", lastTransitionTime: {{ $now }}}
      containerStatuses:
      {{ range .spec.containers }}
      - name: {{ .name | Quote }}
        image: {{ .image | Quote }}
        ready: true
        started: true
        restartCount: 0
        state: {running: {startedAt: {{ $now }}}}
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-end
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - {key: .status.phase, operator: In, values: [Pending, Running]}
    - key: |
        .metadata as $m | $m.annotations["sandbox.multikueue.dev/pod"] as $goal
        | if $m.deletionTimestamp then $m.annotations["sandbox.multikueue.dev/linger"] != "true"
          elif .status.phase != "Running" then false
          elif $goal then $goal == "Succeeded" or $goal == "Failed"
          else any($m.ownerReferences[]?; .kind == "Job") end
        | tostring
      operator: In
      values: ["true"]
  delay:
    durationFrom:
      expressionFrom: |
        if .metadata.deletionTimestamp then "0s" else .metadata.annotations["sandbox.multikueue.dev/run-for"] // "200ms" end
  next:
    statusTemplate: |
      {{ $now := Now | Quote }}
      {{ $code := 0 }}
      {{ with .metadata.annotations }}{{ if eq (or (index . "sandbox.multikueue.dev/pod") "") "Failed" }}{{ $code = 1 }}{{ end }}{{ end }}
      {{ if .metadata.deletionTimestamp }}{{ $code = 143 }}{{ end }}
      {{ $started := or .status.startTime Now | Quote }}
      phase: {{ if $code }}Failed{{ else }}Succeeded{{ end }}
      conditions:
      - {type: ContainersReady, status: "False", lastTransitionTime: {{ $now }}}
      - {type: Ready, status: "False", lastTransitionTime: {{ $now }}}
      containerStatuses:
      {{ range .spec.containers }}
      - name: {{ .name | Quote }}
        image: {{ .image | Quote }}
        ready: false
        started: false
        restartCount: 0
        state:
          terminated:
            exitCode: {{ $code }}
            reason: {{ if $code }}Error{{ else }}Completed{{ end }}
            startedAt: {{ $started }}
            finishedAt: {{ $now }}
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-remove
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - {key: .metadata.deletionTimestamp, operator: Exists}
    - {key: .status.phase, operator: In, values: [Succeeded, Failed]}
  next:
    delete: true
