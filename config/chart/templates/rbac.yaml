{{- if eq .Values.role "management" }}
{{- $name := include "dispatcher.name" . }}
{{- $s := include "dispatcher.settings" . | fromYaml }}
{{- $kinds := $s.dispatched }}
{{- if $s.gated }}
  {{- $kinds = append $kinds (.Files.Get "kinds.yaml" | fromYaml).frameworks.pod | uniq }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, multikueueclusters, multikueueconfigs, admissionchecks, localqueues, clusterqueues]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status, multikueueclusters, multikueueclusters/status, admissionchecks/status]
    verbs: [patch]
  # A short-lived AdmissionCheck shows whether Kueue's built-in controller runs.
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks]
    verbs: [create]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks]
    resourceNames: [{{ $name }}-probe]
    verbs: [delete]
  {{- range $kinds }}
  - apiGroups: [{{ .group | quote }}]
    resources: [{{ .resource }}]
    verbs: [get, list, watch]
  - apiGroups: [{{ .group | quote }}]
    resources: [{{ .resource }}/status]
    verbs: [patch]
  {{- end }}
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Our own webhooks are given their CA, and exempt local queues.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}, {{ $name }}-pod-gate]
    verbs: [patch{{ if $s.internalCerts }}, update{{ end }}]
  # Callers of the metrics endpoint and of the aggregated API are checked.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if $s.adoption }}
  # Kueue's webhooks leave a first queue name to ours only while this rule stands.
  - apiGroups: [multikueue.dev]
    resources: [services]
    verbs: [adopt]
  {{- end }}
---
{{ include "dispatcher.clusterRoleBinding" (dict "root" . "name" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- if $s.internalCerts }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-webhook-cert]
    verbs: [update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-kubeconfigs
  namespace: {{ $s.secretsNamespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
{{- range $role, $namespace := dict $name .Release.Namespace (printf "%s-kubeconfigs" $name) $s.secretsNamespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "dispatcher.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
