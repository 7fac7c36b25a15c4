{{- define "kubewake.serveName" -}}
{{- printf "%s-serve" (include "kubewake.fullname" . | trunc 57 | trimSuffix "-") -}}
{{- end -}}

{{/* Another name, not a further label: the bridge's selector cannot change, and must not match these pods. */}}
{{- define "kubewake.serveSelectorLabels" -}}
app.kubernetes.io/name: {{ printf "%s-serve" (include "kubewake.name" . | trunc 57) | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "kubewake.serveMetadata" -}}
name: {{ include "kubewake.serveName" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- merge (include "kubewake.serveSelectorLabels" . | fromYaml) (include "kubewake.labels" . | fromYaml) | toYaml | nindent 2 }}
{{- end -}}

{{- define "kubewake.serveNATSSecrets" -}}
{{- .Values.serve.natsSecrets | default (include "kubewake.natsSecrets" . | fromYaml) | toYaml -}}
{{- end -}}

{{/* serve's config file: the bridge's cluster and NATS server, with serve.nats laid over them. */}}
{{- define "kubewake.serveConfig" -}}
{{- $serve := .Values.serve -}}
{{- $config := pick .Values.config "cluster" "log" "archive" -}}
{{- $nats := deepCopy (.Values.config.nats | default dict) -}}
{{- if $serve.natsSecrets -}}
  {{- $nats = omit $nats "user" "credsFile" "nkeyFile" "tokenFile" "passwordFile" -}}
  {{- with $nats.tls }}{{ $_ := set $nats "tls" (pick . "handshakeFirst") }}{{ end -}}
{{- end -}}
{{- if .Values.embedded.enabled -}}
  {{- $_ := set $config "cluster" ($config.cluster | default "local") -}}
  {{- $_ := set $nats "url" (printf "nats://%s-nats.%s.svc:4222" (include "kubewake.fullname" .) .Release.Namespace) -}}
  {{- if not $serve.natsSecrets }}{{ $_ := set $nats "user" ($nats.user | default "kubewake") }}{{ end -}}
{{- end -}}
{{- $nats = mergeOverwrite $nats (deepCopy ($serve.nats | default dict)) -}}
{{- $secrets := include "kubewake.serveNATSSecrets" . | fromYaml -}}
{{- $nats = include "kubewake.nats" (dict "root" . "nats" $nats "natsKey" "serve.nats" "secrets" $secrets "secretsKey" "serve.natsSecrets") | fromYaml -}}
{{- set $config "nats" $nats | toYaml -}}
{{- end -}}
