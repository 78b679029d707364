{{- $s := include "dispatcher.settings" . | fromYaml }}
{{- if and (eq .Values.role "management") $s.adoption }}
{{- $name := printf "%s-adoption" (include "dispatcher.name" .) }}
{{- $keep := dict "helm.sh/resource-policy" "keep" }}
# Kept when adoption is turned off: the service needs it to undo its change to Kueue's
# webhooks, and then deletes it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
  annotations: {{- toYaml $keep | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $s.kueueWebhookConfiguration | quote }}]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ $name }}]
    verbs: [delete]
---
{{ include "dispatcher.clusterRoleBinding" (dict "root" . "name" $name "annotations" $keep) }}
{{- end }}
