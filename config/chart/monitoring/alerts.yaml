# A Prometheus rule file, which the chart also wraps in a PrometheusRule.
groups:
  - name: multikueue-dispatcher
    rules:
      - alert: MultiKueueDispatcherDown
        expr: absent(multikueue_dispatching)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the dispatcher can be scraped
          description: While it is down, multi-cluster queues refuse new jobs and no result comes back. Look at the Deployment multikueue-dispatcher.
      - alert: MultiKueueNotDispatching
        expr: max(multikueue_dispatching) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The dispatcher runs, but dispatches nothing
          description: No replica leads, Kueue's built-in controller still runs, or Kueue is down. Run kubectl multikueue doctor.
      - alert: MultiKueueNoWorker
        expr: max(multikueue_worker_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker can be reached
          description: The fault is probably in the management cluster's network. No job is moved meanwhile. Run kubectl multikueue clusters.
      - alert: MultiKueueWorkerDown
        expr: max by (worker) (multikueue_worker_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.worker }} cannot be reached
          description: Its jobs move after workerLostTimeout. The cause is in kubectl describe multikueuecluster {{ $labels.worker }}.
      - alert: MultiKueueWorkerErrors
        expr: |
          sum by (worker) (rate(multikueue_worker_requests_total{code=~"429|5.."}[10m]))
            / sum by (worker) (rate(multikueue_worker_requests_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.worker }} fails {{ $value | humanizePercentage }} of requests
          description: Look at its API server, and at its admission webhooks.
      - alert: MultiKueueWorkerRefusesJobs
        expr: sum by (worker) (rate(multikueue_offers_total{outcome="refused"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.worker }} keeps refusing jobs
          description: It may lack a namespace or a permission, or a policy there forbids them. Run kubectl multikueue doctor.
      - alert: MultiKueueJobsUnplaceable
        expr: sum(multikueue_waiting_jobs{reason="Unplaceable"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} jobs fit no worker'
          description: They hold quota on the management cluster. Find them with kubectl multikueue jobs -A, and ask kubectl multikueue why.
      - alert: MultiKueueKindNotServed
        expr: max by (framework) (multikueue_kind_served) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The dispatcher cannot list {{ $labels.framework }} on the management cluster
          description: Install the kind's CRD, or take it out of integrations.frameworks. The dispatcher's log has the cause.
      - alert: MultiKueueDispatcherBehind
        expr: sum(workqueue_depth{job="multikueue-dispatcher", name="lifecycle"}) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} jobs are queued for a pass'
          description: The dispatcher lacks CPU, or the management cluster's API server is slow.
