{{- if eq .Values.role "management" }}
{{- $name := include "dispatcher.name" . }}
{{- $labels := merge (include "dispatcher.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
{{- if not (include "dispatcher.settings" . | fromYaml).metricsPort }}
  {{- fail "monitoring.serviceMonitor has nothing to scrape while config.metrics.bindAddress is \"0\"; change one of them" }}
{{- end }}
# Prometheus scrapes under an identity that may do nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-metrics-reader
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $name }}-metrics-reader
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}-metrics-reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-metrics-reader
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-metrics-reader, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "dispatcher.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      scheme: https
      authorization:
        credentials: {name: {{ $name }}-metrics-reader, key: token}
      tlsConfig:
        serverName: {{ $name }}.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ $name }}-webhook-cert, key: ca.crt}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (deepCopy $labels) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  {{ $name }}.json: | {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
