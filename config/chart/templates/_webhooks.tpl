{{/* The head of a webhook configuration. */}}
{{- define "dispatcher.webhookConfiguration" -}}
{{- $annotations := .annotations | default dict }}
{{- if .root.Values.certManager.enable }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .root.Release.Namespace (include "dispatcher.name" .)) }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: {{ .kind }}WebhookConfiguration
metadata:
  name: {{ include "dispatcher.name" . }}{{ .suffix | default "" }}
  labels: {{- include "dispatcher.labels" .root | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* What all webhooks have in common. One called .name is served at /.name. */}}
{{- define "dispatcher.webhook" -}}
name: {{ .name }}.multikueue.dev
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ .failurePolicy | default "Fail" }}
timeoutSeconds: 10
clientConfig:
  service: {name: {{ include "dispatcher.name" . }}, namespace: {{ .root.Release.Namespace | quote }}, path: /{{ .name }}}
  {{- with .root.Values.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" .root.Release.Namespace | uniq | toJson }}}
{{- if not .unlabelled }}
objectSelector:
  matchExpressions:
    - {key: kueue.x-k8s.io/queue-name, operator: Exists}
{{- end }}
rules:
  {{- range .kinds }}
  - {apiGroups: [{{ .group | quote }}], apiVersions: [{{ .version }}], resources: [{{ .resource }}], operations: {{ toJson $.operations }}, scope: Namespaced}
  {{- end }}
{{- end }}

{{/* CEL: the queue name of the object called ".". */}}
{{- define "dispatcher.cel.queue" -}}
{{ . }}.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
{{- end }}

{{/* CEL: one of our annotations on the first metadata has another value, or none, on the second. */}}
{{- define "dispatcher.cel.annotationsDiffer" -}}
{{ first . }}.?annotations.orValue({}).exists(k, k.startsWith('multikueue.dev/') && {{ first . }}.annotations[?k] != {{ last . }}.?annotations[?k])
{{- end }}

{{/* CEL: the Pod called "." has Kueue's scheduling gate. */}}
{{- define "dispatcher.cel.gated" -}}
{{ . }}.spec.?schedulingGates.orValue([]).exists(g, g.name == 'kueue.x-k8s.io/admission')
{{- end }}

{{/* CEL: a service that is serving gets its first queue name. */}}
{{- define "dispatcher.cel.adopted" -}}
{{ include "dispatcher.cel.queue" "oldObject" }} == '' && {{ include "dispatcher.cel.queue" "object" }} != '' && oldObject.?status.?readyReplicas.orValue(0) > 0
{{- end }}
