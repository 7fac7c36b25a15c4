{{/*
The webhook's token and certificate, as the data of its Secret. An upgrade keeps those that the cluster has.
They are made once for all templates, and remembered in the values.
*/}}
{{- define "kubewake.attributionData" -}}
{{- if not .Values.attribution.made -}}
  {{- $fullname := include "kubewake.fullname" . -}}
  {{- $data := lookup "v1" "Secret" .Release.Namespace (printf "%s-attribution" $fullname) | dig "data" dict -}}
  {{- $_ := set $data "token" ($data.token | default (randAlphaNum 48 | lower | b64enc)) -}}
  {{- if (.Values.attribution.certManager).enabled -}}
    {{- $data = pick $data "token" -}}
  {{- else if not (hasKey $data "tls.crt") -}}
    {{- $host := printf "%s.%s.svc" $fullname .Release.Namespace -}}
    {{- $cert := genSelfSignedCertWithKey "kubewake" nil (list $host) 3650 (genPrivateKey "ecdsa") -}}
    {{- $data = merge $data (dict "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key)) -}}
  {{- end -}}
  {{- $_ := set .Values.attribution "made" $data -}}
{{- end -}}
{{- toYaml .Values.attribution.made -}}
{{- end -}}

{{/* The matchExpressions for a source's namespaces. A namespaceSelector has any of the forms that the config takes. */}}
{{- define "kubewake.webhookNamespaces" -}}
{{- $terms := list -}}
{{- $given := .namespaceSelector | default list -}}
{{- range $item := ternary $given (list $given) (kindIs "slice" $given) -}}
  {{- if kindIs "string" $item -}}
    {{- range $term := regexFindAll `[^,(]+(\([^)]*\))?` $item -1 -}}
      {{- $key := regexFind `[\w./-]+` $term -}}
      {{- $values := regexReplaceAll `^[^=(]*(=+|\()|[)\s]` $term "" | splitList "," -}}
      {{- if regexMatch `!=|\snotin\b` $term -}}
        {{- $terms = append $terms (dict "key" $key "operator" "NotIn" "values" $values) -}}
      {{- else if regexMatch `[=(]` $term -}}
        {{- $terms = append $terms (dict "key" $key "operator" "In" "values" $values) -}}
      {{- else -}}
        {{- $terms = append $terms (dict "key" $key "operator" (contains "!" $term | ternary "DoesNotExist" "Exists")) -}}
      {{- end -}}
    {{- end -}}
  {{- else if and (hasKey $item "key") (hasKey $item "operator") -}}
    {{- $terms = append $terms $item -}}
  {{- else -}}
    {{- range $key, $value := merge (omit $item "matchLabels" "matchExpressions") ($item.matchLabels | default dict) -}}
      {{- $terms = append $terms (dict "key" $key "operator" "In" "values" (list (toString $value))) -}}
    {{- end -}}
    {{- $terms = concat $terms ($item.matchExpressions | default list) -}}
  {{- end -}}
{{- end -}}
{{- range $operator, $names := dict "In" .namespaces "NotIn" .excludeNamespaces -}}
  {{- if $names -}}
    {{- $terms = append $terms (dict "key" "kubernetes.io/metadata.name" "operator" $operator "values" (ternary $names (list $names) (kindIs "slice" $names))) -}}
  {{- end -}}
{{- end -}}
{{- toJson $terms -}}
{{- end -}}
