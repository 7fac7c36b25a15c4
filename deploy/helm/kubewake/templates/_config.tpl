{{/* The config file: .Values.config, and the keys that follow from the pod's layout. */}}
{{- define "kubewake.config" -}}
{{- include "kubewake.checkConfig" . -}}
{{- $config := deepCopy .Values.config -}}
{{- $nats := $config.nats | default dict -}}
{{- if .Values.embedded.enabled }}{{ $_ := set $nats "user" ($nats.user | default "kubewake") }}{{ end -}}
{{- $secrets := include "kubewake.natsSecrets" . | fromYaml -}}
{{- $nats = include "kubewake.nats" (dict "root" . "nats" $nats "natsKey" "config.nats" "secrets" $secrets "secretsKey" "natsSecrets") | fromYaml -}}
{{- if .Values.embedded.enabled -}}
  {{- /* The size, since some provisioners' volumes show the whole of a node's disk. */ -}}
  {{- $_ := set $nats "embedded" (dict "listen" "0.0.0.0:4222" "dir" "/var/lib/kubewake" "size" .Values.embedded.size) -}}
{{- else -}}
  {{- /* Also with one replica: a rolling update runs two for a moment. */ -}}
  {{- $_ := set $config "leaderElection" (dict "enabled" true) -}}
{{- end -}}
{{- range $route := $config.routes -}}
  {{- range $destination := pick $route "webhook" "slack" "postgres" -}}
    {{- range $key, $file := pick $destination "urlFile" "secretFile" "tokenFile" "caFile" -}}
      {{- if not (include "kubewake.inExtraMount" (list $ $file)) -}}
        {{- $_ := set $destination $key (printf "/etc/kubewake-routes/%s" (base $file)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if (.Values.attribution).enabled -}}
  {{- $service := dict "namespace" .Release.Namespace "name" (include "kubewake.fullname" .) "port" 8443 -}}
  {{- $dir := "/etc/kubewake-attribution/" -}}
  {{- $_ := set $config "attribution" (dict "listen" ":8443" "service" $service "certFile" (print $dir "tls.crt") "keyFile" (print $dir "tls.key") "tokenFile" (print $dir "token")) -}}
{{- end -}}
{{- $_ := set $config "nats" $nats -}}
{{- $_ := set $config "http" (set ($config.http | default dict) "listen" ":8080") -}}
{{- toYaml $config -}}
{{- end -}}

{{/* Refuses values that would leak a credential or start a pod that cannot work. */}}
{{- define "kubewake.checkConfig" -}}
{{- $config := .Values.config -}}
{{- $nats := $config.nats | default dict -}}
{{- $secrets := .Values.natsSecrets | default dict -}}

{{- range $route := $config.routes -}}
  {{- range $kind, $destination := pick $route "webhook" "slack" "postgres" -}}
    {{- $url := $destination.url | default "" -}}
    {{- if and $url (or (eq $kind "slack") (regexMatch "@|[?&]password=" $url)) -}}
      {{- fail (printf "the %s.url of route %s is a credential, which would be readable in a ConfigMap: put it in a Secret, add that to routeSecrets and name it in urlFile" $kind $route.name) -}}
    {{- end -}}
    {{- range $key, $file := pick $destination "urlFile" "secretFile" "tokenFile" "caFile" -}}
      {{- if not (or (hasKey ($.Values.routeSecrets | default dict) (base $file)) (include "kubewake.inExtraMount" (list $ $file))) -}}
        {{- fail (printf "the %s.%s of route %s names a file that the pod does not have: add it to routeSecrets and write its name here, or write a path under one of extraVolumeMounts" $kind $key $route.name) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $archive := dig "archive" "url" "" $config -}}
{{- if and (hasPrefix "file://" $archive) (not (include "kubewake.inExtraMount" (list . (printf "%s/" (trimPrefix "file://" $archive))))) -}}
  {{- fail "config.archive.url is a folder that the pod does not have: use s3://, or a path under one of extraVolumeMounts that all replicas share" -}}
{{- end -}}
{{- if $config.attribution -}}
  {{- fail "config.attribution follows from the pod that the chart makes: remove it, and set attribution.enabled" -}}
{{- end -}}
{{- $owned := dict
  "leaderElection" $config.leaderElection
  "http.listen" (dig "http" "listen" "" $config)
  "nats.embedded" $nats.embedded
  "kubernetes.kubeconfig" (dig "kubernetes" "kubeconfig" "" $config)
  "kubernetes.context" (dig "kubernetes" "context" "" $config) -}}
{{- range $key, $value := $owned -}}
  {{- if $value -}}
    {{- fail (printf "config.%s follows from the pod that the chart makes: remove it" $key) -}}
  {{- end -}}
{{- end -}}
{{- range .Values.extraEnv -}}
  {{- if has .name (list "KUBEWAKE_CLUSTER" "KUBEWAKE_NATS_STREAM_NAME") -}}
    {{- fail (printf "extraEnv sets %s, which would change the Lease's name behind the chart's Role: set it under config instead" .name) -}}
  {{- end -}}
{{- end -}}
{{- range .Values.extraVolumes -}}
  {{- if has .name (list "config" "nats" "routes" "data" "serve" "attribution") -}}
    {{- fail (printf "extraVolumes has %q, which is the name of one of the chart's volumes: rename it" .name) -}}
  {{- end -}}
{{- end -}}

{{- if .Values.embedded.enabled -}}
  {{- if $nats.url -}}
    {{- fail "embedded.enabled and config.nats.url are both set: remove one" -}}
  {{- end -}}
  {{- if dig "tls" "handshakeFirst" false $nats -}}
    {{- fail "the embedded server has no TLS: remove config.nats.tls.handshakeFirst" -}}
  {{- end -}}
  {{- if or (pick $nats "credsFile" "nkeyFile" "tokenFile" "passwordFile") (omit ($nats.tls | default dict) "handshakeFirst") -}}
    {{- fail "the embedded server takes only natsSecrets.password: remove the files under config.nats" -}}
  {{- end -}}
  {{- range $name, $_ := omit $secrets "password" -}}
    {{- fail (printf "the embedded server takes only natsSecrets.password: remove natsSecrets.%s" $name) -}}
  {{- end -}}
  {{- if gt (int (dig "stream" "replicas" 1 $nats)) 1 -}}
    {{- fail "the embedded server is one server: remove config.nats.stream.replicas" -}}
  {{- end -}}
{{- else if not $nats.url -}}
  {{- fail "no NATS server: set config.nats.url and config.cluster, or embedded.enabled=true for a first try" -}}
{{- else if not $config.cluster -}}
  {{- fail "set config.cluster to this cluster's name, such as prod: it is part of every subject" -}}
{{- end -}}
{{- if not $config.sources -}}
  {{- fail "config.sources is empty: add one, such as {resource: pods}" -}}
{{- end -}}
{{- end -}}
