{{- if eq .Values.role "worker" }}
{{- $name := include "dispatcher.name" . }}
{{- $s := include "dispatcher.settings" . | fromYaml }}
{{- $table := .Files.Get "kinds.yaml" | fromYaml }}
{{- $rules := $table.worker.rules }}
{{- range $s.dispatched }}
  {{- $rules = append $rules (dict "apiGroups" (list .group) "resources" (list .resource) "verbs" $table.worker.jobVerbs) }}
  {{- range .children }}
    {{- $child := get $table.frameworks . }}
    {{- $rules = append $rules (dict "apiGroups" (list $child.group) "resources" (list $child.resource) "verbs" (list "list")) }}
  {{- end }}
{{- end }}
{{- if $s.gated }}
  {{- $rules = concat $rules $table.worker.gatedRules }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-token
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-worker
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
rules: {{- uniq $rules | toYaml | nindent 2 }}
---
{{ include "dispatcher.clusterRoleBinding" (dict "root" . "name" (printf "%s-worker" $name)) }}
{{- end }}
