apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "dispatcher.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
