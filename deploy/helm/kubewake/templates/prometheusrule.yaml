{{- if .Values.prometheusRule.enabled }}
{{- /* The Prometheus operator names a job after its Service. Each release alerts on its own. */}}
{{- $release := printf "job=%q, namespace=%q" (include "kubewake.fullname" .) .Release.Namespace -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "kubewake.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge dict (.Values.prometheusRule.labels | default dict) (include "kubewake.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job=~"kubewake.*"` $release | fromYaml | toYaml | nindent 2 }}
{{- end }}
