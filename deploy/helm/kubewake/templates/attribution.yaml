{{- if (.Values.attribution).enabled }}
{{- $fullname := include "kubewake.fullname" . }}
{{- $name := printf "%s-attribution" $fullname }}
{{- $data := include "kubewake.attributionData" . | fromYaml }}
{{- $certManager := .Values.attribution.certManager | default dict }}
{{- $metadata := set (include "kubewake.metadata" . | fromYaml) "name" $name | toYaml -}}
apiVersion: v1
kind: Secret
metadata:
  {{- nindent 2 $metadata }}
data:
  {{- toYaml $data | nindent 2 }}
{{- if $certManager.enabled }}
{{- if not $certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- nindent 2 $metadata }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- nindent 2 $metadata }}
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ $fullname }}.{{ .Release.Namespace }}.svc]
  issuerRef:
    {{- $certManager.issuerRef | default (dict "name" $name) | toYaml | nindent 4 }}
{{- end }}
---
{{- /* A test holds these webhooks equal to those of `kubewake attribution`. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $fullname }}.{{ .Release.Namespace }}
  labels:
    {{- include "kubewake.labels" . | nindent 4 }}
  {{- if $certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
{{- $builtIn := .Files.Get "files/resources.yaml" | fromYaml }}
{{- range $i, $source := .Values.config.sources }}
  {{- if kindIs "string" $source }}{{ $source = dict "resource" $source }}{{ end }}
  {{- $resource := include "kubewake.resolve" (dict "resource" $source.resource "where" (printf "config.sources[%d]" $i) "builtIn" $builtIn "served" $.Capabilities.APIVersions "readAll" true) | fromYaml }}
  {{- $id := printf "%s/%s" (first $resource.groups) $resource.plural }}
  {{- if not (has $id (list "/events" "events.k8s.io/events" "coordination.k8s.io/leases")) }}
  - name: source-{{ $i }}.attribution.kubewake.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 1
    clientConfig:
      {{- with get $data "tls.crt" }}
      caBundle: {{ . }}
      {{- end }}
      service:
        namespace: {{ $.Release.Namespace | quote }}
        name: {{ $fullname }}
        port: 8443
        path: /{{ b64dec $data.token }}
    namespaceSelector:
      matchExpressions: {{ include "kubewake.webhookNamespaces" $source }}
    rules:
      {{- range $resource.groups }}
      - operations: [CREATE, UPDATE, DELETE]
        apiGroups: [{{ quote . }}]
        apiVersions: ["*"]
        {{- if eq $resource.plural "*" }}
        resources: ["*/*"]
        {{- else if has $id (list "/nodes" "/serviceaccounts") }}
        resources: [{{ $resource.plural }}]
        {{- else }}
        resources: [{{ $resource.plural }}, {{ $resource.plural }}/*]
        {{- end }}
        scope: {{ or (hasKey $source "namespaces") (hasKey $source "namespaceSelector") | ternary "Namespaced" "*" | quote }}
      {{- end }}
    {{- if eq $resource.plural "*" }}
    matchConditions:
      - name: not-secret-or-busy
        expression: >-
          !(request.resource.group in ["authentication.k8s.io", "authorization.k8s.io"]) &&
          !(request.resource.group + "/" + request.resource.resource in ["/secrets", "/events", "events.k8s.io/events", "coordination.k8s.io/leases"]) &&
          !(has(request.subResource) && request.resource.group == "" && request.resource.resource + "/" + request.subResource in ["nodes/status", "serviceaccounts/token"])
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
