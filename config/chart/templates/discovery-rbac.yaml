{{- if eq .Values.role "management" }}
{{- $name := include "dispatcher.name" . }}
{{- $s := include "dispatcher.settings" . | fromYaml }}
{{- $profile := (.Values.config.multiKueue).clusterProfile | default dict }}
{{- if or $profile.accessProviders $profile.credentialsProviders }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-profiles
  namespace: {{ $s.secretsNamespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [list, watch]
---
{{ include "dispatcher.discoveryBinding" (dict "root" . "name" (printf "%s-profiles" $name) "namespace" $s.secretsNamespace) }}
{{- end }}
{{- if (.Values.config.clusterAPI).enable }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-cluster-api
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [multikueueclusters]
    verbs: [create, delete]
---
{{ include "dispatcher.clusterRoleBinding" (dict "root" . "name" (printf "%s-cluster-api" $name)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-tokens
  namespace: {{ $s.secretsNamespace | quote }}
  labels: {{- include "dispatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update]
---
{{ include "dispatcher.discoveryBinding" (dict "root" . "name" (printf "%s-tokens" $name) "namespace" $s.secretsNamespace) }}
{{- range required "config.clusterAPI.namespaces: list the namespaces whose Clusters, and admin kubeconfigs, may be read" .Values.config.clusterAPI.namespaces | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-cluster-api
  namespace: {{ quote . }}
  labels: {{- include "dispatcher.labels" $ | nindent 4 }}
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters/status]
    verbs: [patch]
  # An admin kubeconfig is read by name, when a token is due.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
{{ include "dispatcher.discoveryBinding" (dict "root" $ "name" (printf "%s-cluster-api" $name) "namespace" .) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* A RoleBinding of the Role called .name, in .namespace, to our ServiceAccount. */}}
{{- define "dispatcher.discoveryBinding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  labels: {{- include "dispatcher.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "dispatcher.name" .root }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
