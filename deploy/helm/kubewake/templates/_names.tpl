{{- define "kubewake.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Cut to 58, which leaves room for "-nats" in a Service's name. */}}
{{- define "kubewake.fullname" -}}
{{- $name := include "kubewake.name" . -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- .Values.fullnameOverride | default $joined | replace "." "-" | trunc 58 | trimSuffix "-" -}}
{{- end -}}

{{- define "kubewake.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "kubewake.fullname" .) -}}
{{- else if .Values.serviceAccount.annotations -}}
{{- fail "serviceAccount.create is false: put serviceAccount.annotations on your own ServiceAccount" -}}
{{- else -}}
{{- required "serviceAccount.create is false: set serviceAccount.name to an existing ServiceAccount" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "kubewake.selectorLabels" -}}
app.kubernetes.io/name: {{ include "kubewake.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The chart's own labels win over commonLabels, since selectors depend on them. */}}
{{- define "kubewake.labels" -}}
{{ include "kubewake.selectorLabels" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- with omit (.Values.commonLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/managed-by" "helm.sh/chart" }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* The metadata of an object that is named after the release. */}}
{{- define "kubewake.metadata" -}}
name: {{ include "kubewake.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "kubewake.labels" . | nindent 2 }}
{{- end -}}

{{/* The rule of LeaseName in internal/bridge/election. */}}
{{- define "kubewake.leaseName" -}}
{{- $config := include "kubewake.config" . | fromYaml -}}
{{- $stream := dig "stream" "name" "" $config.nats | default (printf "KUBEWAKE_%s" ($config.cluster | default "local")) -}}
{{- $readable := regexReplaceAll "[^a-z0-9]+" (lower $stream) "-" | trunc 52 | trimAll "-" -}}
{{- printf "%s-%s" $readable (sha256sum $stream | trunc 10) | trimPrefix "-" -}}
{{- end -}}
