{{/* The service finds its own objects by this name, so it does not follow the release's. */}}
{{- define "dispatcher.name" -}}multikueue-dispatcher{{- end }}

{{- define "dispatcher.selector" -}}
app.kubernetes.io/name: {{ include "dispatcher.name" . }}
{{- end }}

{{- define "dispatcher.labels" -}}
{{ include "dispatcher.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The service's configuration file. */}}
{{- define "dispatcher.config" -}}
{{- $config := deepCopy .Values.config }}
{{- if .Values.certManager.enable }}
{{- $_ := set $config "internalCertManagement" (dict "enable" false) }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/*
What the templates need of the configuration, with the service's defaults, as YAML.
"named" holds the enabled kinds as users submit them, and "dispatched" as they are copied.
*/}}
{{- define "dispatcher.settings" -}}
{{- $c := include "dispatcher.config" . | fromYaml }}
{{- $table := (.Files.Get "kinds.yaml" | fromYaml).frameworks }}
{{- $frameworks := ($c.integrations).frameworks | default (list "batch/job") | uniq }}
{{- $named := list }}
{{- $dispatched := list }}
{{- $gated := false }}
{{- range $frameworks }}
  {{- $kind := get $table . }}
  {{- if not $kind }}
    {{- fail (printf "config.integrations.frameworks: unknown framework %q; the known ones are %s" . (keys $table | sortAlpha | join ", ")) }}
  {{- end }}
  {{- $named = append $named $kind }}
  {{- $dispatched = append $dispatched (get $table ($kind.dispatchedAs | default .)) }}
  {{- $gated = or $gated (hasKey $kind "gated") }}
{{- end }}
{{- range ($c.multiKueue).externalFrameworks }}
  {{- $name := splitn "." 3 .name }}
  {{- $singular := lower $name._0 }}
  {{- $plural := printf "%ss" $singular }}
  {{- if hasSuffix "endpoints" $singular }}{{ $plural = $singular }}
  {{- else if hasSuffix "s" $singular }}{{ $plural = printf "%ses" $singular }}
  {{- else if hasSuffix "y" $singular }}{{ $plural = printf "%sies" (trimSuffix "y" $singular) }}
  {{- end }}
  {{- $kind := dict "group" $name._2 "version" $name._1 "resource" (.resource | default $plural) }}
  {{- $named = append $named $kind }}
  {{- $dispatched = append $dispatched $kind }}
{{- end }}
named: {{ toJson $named }}
dispatched: {{ uniq $dispatched | toJson }}
gated: {{ $gated }}
fixedGroupSize: {{ and (has "leaderworkerset.x-k8s.io/leaderworkerset" $frameworks) (not ($c.leaderWorkerSet).allowSizeChange) }}
adoption: {{ ($c.serviceAdoption).enable | default false }}
kueueWebhookConfiguration: {{ ($c.serviceAdoption).kueueWebhookConfiguration | default "kueue-validating-webhook-configuration" | quote }}
secretsNamespace: {{ $c.namespace | default "kueue-system" | quote }}
internalCerts: {{ dig "enable" true ($c.internalCertManagement | default dict) }}
leaderElect: {{ dig "leaderElect" true ($c.leaderElection | default dict) }}
certDir: {{ ($c.webhook).certDir | default "/tmp/k8s-webhook-server/serving-certs" | quote }}
webhookPort: {{ ($c.webhook).port | default 9443 }}
metricsPort: {{ ($c.metrics).bindAddress | default ":8443" | splitList ":" | last }}
healthPort: {{ ($c.health).healthProbeBindAddress | default ":8081" | splitList ":" | last }}
{{- end }}

{{/* A ClusterRoleBinding of the role called .name to our ServiceAccount. */}}
{{- define "dispatcher.clusterRoleBinding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .name }}
  labels: {{- include "dispatcher.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "dispatcher.name" . }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
