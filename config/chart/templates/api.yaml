{{- if eq .Values.role "management" }}
{{- $name := include "dispatcher.name" . }}
# What kubectl multikueue talks to.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.multikueue.dev
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
  {{- if .Values.certManager.enable }}
  annotations:
    cert-manager.io/inject-ca-from: {{ printf "%s/%s" .Release.Namespace $name | quote }}
  {{- end }}
spec:
  group: multikueue.dev
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, port: 443}
  {{- with .Values.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
---
# The service learns there how to recognise the API server, which names the caller.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-front-proxy
  namespace: kube-system
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- if (include "dispatcher.settings" . | fromYaml).internalCerts }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-api-ca
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.multikueue.dev]
    verbs: [update]
---
{{ include "dispatcher.clusterRoleBinding" (dict "root" . "name" (printf "%s-api-ca" $name)) }}
{{- end }}
---
# For the users of a namespace. For Pods, Events and logs the service also asks for pods/log there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-job-viewer
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.kueue.x-k8s.io/batch-user: "true"
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - apiGroups: [multikueue.dev]
    resources: [dispatches]
    verbs: [get, list]
  - apiGroups: [multikueue.dev]
    resources: [dispatches/pods, dispatches/events, dispatches/log]
    verbs: [get]
---
# For those who look after the fleet.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-fleet-viewer
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - apiGroups: [multikueue.dev]
    resources: [workers]
    verbs: [get, list]
  - apiGroups: [multikueue.dev]
    resources: [workers/inspection]
    verbs: [get]
{{- end }}
