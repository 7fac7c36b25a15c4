{{/* The config file: .Values.config, and the keys that follow from the pod's layout. */}}
{{- define "kubewake.config" -}}
{{- include "kubewake.checkConfig" . -}}
{{- $config := deepCopy .Values.config -}}
{{- $nats := $config.nats | default dict -}}
{{- $keys := include "kubewake.secretKeys" . | fromYaml -}}
{{- range $name, $_ := include "kubewake.natsSecrets" . | fromYaml -}}
  {{- $key := get $keys $name -}}
  {{- $file := printf "/etc/kubewake-nats/%s" $name -}}
  {{- if hasPrefix "tls." $key -}}
    {{- $_ := set $nats "tls" (set ($nats.tls | default dict) (trimPrefix "tls." $key) $file) -}}
  {{- else -}}
    {{- $_ := set $nats $key $file -}}
  {{- end -}}
{{- end -}}
{{- if .Values.embedded.enabled -}}
  {{- $_ := set $nats "embedded" (dict "listen" "0.0.0.0:4222" "dir" "/var/lib/kubewake") -}}
  {{- $_ := set $nats "user" ($nats.user | default "kubewake") -}}
{{- else -}}
  {{- /* Also with one replica: a rolling update runs two for a moment. */ -}}
  {{- $_ := set $config "leaderElection" (dict "enabled" true) -}}
{{- end -}}
{{- range $route := $config.routes -}}
  {{- range $destination := pick $route "webhook" "slack" "postgres" -}}
    {{- range $key, $file := pick $destination "urlFile" "secretFile" "tokenFile" "caFile" -}}
      {{- $_ := set $destination $key (printf "/etc/kubewake-routes/%s" (base $file)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $config "nats" $nats -}}
{{- $_ := set $config "http" (set ($config.http | default dict) "listen" ":8080") -}}
{{- toYaml $config -}}
{{- end -}}

{{/* The key under nats that each entry of natsSecrets sets. */}}
{{- define "kubewake.secretKeys" -}}
creds: credsFile
nkey: nkeyFile
token: tokenFile
password: passwordFile
tlsCA: tls.caFile
tlsCert: tls.certFile
tlsKey: tls.keyFile
{{- end -}}

{{/* natsSecrets, with the embedded server's generated password. */}}
{{- define "kubewake.natsSecrets" -}}
{{- $secrets := deepCopy (.Values.natsSecrets | default dict) -}}
{{- if and .Values.embedded.enabled (not $secrets.password) -}}
  {{- $_ := set $secrets "password" (dict "name" (printf "%s-nats" (include "kubewake.fullname" .)) "key" "password") -}}
{{- end -}}
{{- toYaml $secrets -}}
{{- end -}}

{{/* Refuses values that would leak a credential or start a pod that cannot work. */}}
{{- define "kubewake.checkConfig" -}}
{{- $config := .Values.config -}}
{{- $nats := $config.nats | default dict -}}
{{- $secrets := .Values.natsSecrets | default dict -}}

{{- range $key := list "password" "token" -}}
  {{- if get $nats $key -}}
    {{- fail (printf "config.nats.%s would be readable in a ConfigMap: put it in a Secret and set natsSecrets.%s" $key $key) -}}
  {{- end -}}
{{- end -}}
{{- if contains "@" (toString $nats.url) -}}
  {{- fail "config.nats.url holds a credential, which would be readable in a ConfigMap: put it in a Secret and set natsSecrets.password or natsSecrets.token" -}}
{{- end -}}
{{- range $name, $key := include "kubewake.secretKeys" . | fromYaml -}}
  {{- if or (get $nats $key) (get ($nats.tls | default dict) (trimPrefix "tls." $key)) -}}
    {{- fail (printf "config.nats.%s names a file that the pod does not have: set natsSecrets.%s instead" $key $name) -}}
  {{- end -}}
{{- end -}}
{{- range $route := $config.routes -}}
  {{- range $kind, $destination := pick $route "webhook" "slack" "postgres" -}}
    {{- $url := $destination.url | default "" -}}
    {{- if and $url (or (eq $kind "slack") (regexMatch "@|[?&]password=" $url)) -}}
      {{- fail (printf "the %s.url of route %s is a credential, which would be readable in a ConfigMap: put it in a Secret, add that to routeSecrets and name it in urlFile" $kind $route.name) -}}
    {{- end -}}
    {{- range $key, $file := pick $destination "urlFile" "secretFile" "tokenFile" "caFile" -}}
      {{- if not (hasKey ($.Values.routeSecrets | default dict) (base $file)) -}}
        {{- fail (printf "the %s.%s of route %s names a file that the pod does not have: add it to routeSecrets, and write its name here" $kind $key $route.name) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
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

{{- if .Values.embedded.enabled -}}
  {{- if $nats.url -}}
    {{- fail "embedded.enabled and config.nats.url are both set: remove one" -}}
  {{- end -}}
  {{- if dig "tls" "handshakeFirst" false $nats -}}
    {{- fail "the embedded server has no TLS: remove config.nats.tls.handshakeFirst" -}}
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
{{- if and $secrets.password (not $nats.user) (not .Values.embedded.enabled) -}}
  {{- fail "natsSecrets.password needs a user: set config.nats.user" -}}
{{- end -}}
{{- if ne (empty $secrets.tlsCert) (empty $secrets.tlsKey) -}}
  {{- fail "mutual TLS needs natsSecrets.tlsCert and natsSecrets.tlsKey: set both" -}}
{{- end -}}
{{- $logins := pick $secrets "creds" "nkey" "token" "password" | keys | sortAlpha -}}
{{- if gt (len $logins) 1 -}}
  {{- fail (printf "natsSecrets has %s, each a way to log in: keep one" (join " and " $logins)) -}}
{{- end -}}
{{- if not $config.sources -}}
  {{- fail "config.sources is empty: add one, such as {resource: pods}" -}}
{{- end -}}
{{- end -}}
