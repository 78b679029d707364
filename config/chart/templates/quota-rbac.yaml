{{- if eq .Values.role "management" }}
{{- $name := printf "%s-quota" (include "dispatcher.name" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
rules:
  # The status is always ours to write, so that a queue can say why its quota does not follow.
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues/status{{ if .Values.quotaAutomation }}, clusterqueues{{ end }}]
    verbs: [patch]
---
{{ include "dispatcher.clusterRoleBinding" (dict "root" . "name" $name) }}
{{- end }}
