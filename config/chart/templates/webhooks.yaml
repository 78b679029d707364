{{- if eq .Values.role "management" }}
{{- $s := include "dispatcher.settings" . | fromYaml }}
{{- $table := (.Files.Get "kinds.yaml" | fromYaml).frameworks }}
{{- $services := list $table.deployment $table.statefulset }}
{{- $jobs := list }}
{{- $gated := list }}
{{- range $s.named }}
  {{- if .gated }}{{ $gated = append $gated . }}{{ else }}{{ $jobs = append $jobs . }}{{ end }}
{{- end }}
{{- $queueChanged := printf "%s != %s" (include "dispatcher.cel.queue" "object") (include "dispatcher.cel.queue" "oldObject") }}
{{- $annotationSet := include "dispatcher.cel.annotationsDiffer" (list "object.metadata" "oldObject.metadata") }}
# The service adds a match condition to the webhooks "jobs", "annotations" and "pod-gate", which
# exempts the queues that it knows to be local.
{{ include "dispatcher.webhookConfiguration" (dict "root" . "kind" "Mutating") }}
webhooks:
  {{- if $jobs }}
  - {{ include "dispatcher.webhook" (dict "root" . "name" "jobs" "kinds" $jobs "operations" (list "CREATE" "UPDATE")) | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: new-job-queue-or-annotation
        expression: >-
          oldObject == null || {{ $queueChanged }} || {{ $annotationSet }}
  {{- end }}
  {{- if $gated }}
  - {{ include "dispatcher.webhook" (dict "root" . "name" "annotations" "kinds" $gated "operations" (list "CREATE" "UPDATE")) | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: our-annotations-change
        expression: >-
          (oldObject == null
          ? object.metadata.?annotations.orValue({}).exists(k, k.startsWith('multikueue.dev/'))
          : {{ $annotationSet }} || {{ include "dispatcher.cel.annotationsDiffer" (list "oldObject.metadata" "object.metadata") }})
          || request.kind.kind == 'Deployment' && (
          {{ include "dispatcher.cel.annotationsDiffer" (list "object.spec.template.metadata" "object.metadata") }} ||
          {{ include "dispatcher.cel.annotationsDiffer" (list "object.metadata" "object.spec.template.metadata") }})
          && (oldObject == null || object.spec.template != oldObject.spec.template)
  {{- end }}
  {{- if $s.adoption }}
  - {{ include "dispatcher.webhook" (dict "root" . "name" "hold-rollout" "kinds" $services "operations" (list "UPDATE")) | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: adopted-or-held
        expression: >-
          {{ include "dispatcher.cel.adopted" . }} || oldObject.metadata.?labels[?'multikueue.dev/adoption'].orValue('') == 'held'
  # It cannot tell the Pods of a held Deployment from any other's, so it must not fail them.
  - {{ include "dispatcher.webhook" (dict "root" . "name" "hold-pod" "kinds" (list $table.pod) "operations" (list "CREATE") "failurePolicy" "Ignore") | indent 4 | trim }}
    matchConditions:
      - name: of-a-deployment
        expression: >-
          object.metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].orValue('') == 'deployment'
  {{- end }}
{{- if $gated }}
---
# Kept on uninstall: without it, Kueue would start here the Pods that run on workers.
{{ include "dispatcher.webhookConfiguration" (dict "root" . "kind" "Mutating" "suffix" "-pod-gate" "annotations" (dict "helm.sh/resource-policy" "keep")) }}
webhooks:
  - {{ include "dispatcher.webhook" (dict "root" . "name" "pod-gate" "kinds" (list $table.pod) "operations" (list "UPDATE") "unlabelled" true) | indent 4 | trim }}
    matchConditions:
      - name: leaves-its-gate-or-queue
        expression: >-
          {{ include "dispatcher.cel.gated" "oldObject" }} && !has(oldObject.metadata.deletionTimestamp) &&
          (!{{ include "dispatcher.cel.gated" "object" }} ||
          {{ include "dispatcher.cel.queue" "oldObject" }} != '' && {{ $queueChanged }})
{{- end }}
{{- if or $s.fixedGroupSize $s.adoption }}
---
{{ include "dispatcher.webhookConfiguration" (dict "root" . "kind" "Validating") }}
webhooks:
  {{- if $s.fixedGroupSize }}
  - {{ include "dispatcher.webhook" (dict "root" . "name" "group-size" "kinds" (list (get $table "leaderworkerset.x-k8s.io/leaderworkerset")) "operations" (list "UPDATE")) | indent 4 | trim }}
    matchConditions:
      - name: size-changes
        expression: >-
          object.spec.leaderWorkerTemplate.?size.orValue(1) != oldObject.spec.leaderWorkerTemplate.?size.orValue(1)
  {{- end }}
  {{- if $s.adoption }}
  - {{ include "dispatcher.webhook" (dict "root" . "name" "adopt" "kinds" $services "operations" (list "UPDATE")) | indent 4 | trim }}
    matchConditions:
      - name: adopted
        expression: >-
          {{ include "dispatcher.cel.adopted" . }}
  {{- end }}
{{- end }}
{{- end }}
