{{- if eq .Values.role "management" }}
{{- $name := include "dispatcher.name" . }}
{{- if (include "dispatcher.settings" . | fromYaml).internalCerts }}
# The service fills it.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-webhook-cert
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
{{- else if .Values.certManager.enable }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
spec:
  secretName: {{ $name }}-webhook-cert
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {{- .Values.certManager.issuerRef | default (dict "kind" "Issuer" "name" $name) | toYaml | nindent 4 }}
{{- if not .Values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
{{- end }}
