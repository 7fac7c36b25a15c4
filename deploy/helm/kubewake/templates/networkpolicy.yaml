{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kubewake.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kubewake.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: 8080
        {{- if .Values.embedded.enabled }}
        - port: 4222
        {{- end }}
      {{- with .Values.networkPolicy.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if (.Values.attribution).enabled }}
    {{- /* The API server is no pod, so no selector can name it. */}}
    - ports:
        - port: 8443
    {{- end }}
    {{- if and .Values.embedded.enabled (.Values.serve).enabled }}
    - ports:
        - port: 4222
      from:
        - podSelector:
            matchLabels:
              {{- include "kubewake.serveSelectorLabels" . | nindent 14 }}
    {{- end }}
  egress:
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    {{- /* A policy sees the port behind a Service, and API servers use one of these three. */}}
    {{- $ports := concat (list "443" "6443" "8443") (dig "nats" "url" "" .Values.config | include "kubewake.natsPorts" | splitList " ") }}
    {{- $ports = concat $ports (include "kubewake.archivePorts" . | splitList " ") }}
    {{- /* A URL in a Secret cannot be seen here, so it gets the usual port. */}}
    {{- range $route := .Values.config.routes }}
      {{- range $kind, $destination := pick $route "webhook" "slack" "postgres" }}
        {{- $url := $destination.url | default "" }}
        {{- $usual := eq $kind "postgres" | ternary "5432" (hasPrefix "http://" $url | ternary "80" "443") }}
        {{- $ports = append $ports (regexFind "//[^/?]*" $url | regexFind ":[0-9]+$" | trimPrefix ":" | default $usual) }}
      {{- end }}
    {{- end }}
    {{- include "kubewake.egress" $ports | nindent 4 }}
    {{- end }}
{{- end }}
