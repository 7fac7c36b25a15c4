{{/*
The nats section of a config file, with the paths of its Secrets. Takes a dict of "root" (the chart's context), "nats",
"secrets", and for errors the names of those two values, "natsKey" and "secretsKey".
*/}}
{{- define "kubewake.nats" -}}
{{- $nats := deepCopy .nats -}}
{{- range $key := list "password" "token" -}}
  {{- if get $nats $key -}}
    {{- fail (printf "%s.%s would be readable in a ConfigMap: put it in a Secret and set %s.%s" $.natsKey $key $.secretsKey $key) -}}
  {{- end -}}
{{- end -}}
{{- if contains "@" (toString $nats.url) -}}
  {{- fail (printf "%[1]s.url holds a credential, which would be readable in a ConfigMap: put it in a Secret and set %[2]s.password or %[2]s.token" .natsKey .secretsKey) -}}
{{- end -}}

{{- /* The files that the pod has, by their names in natsSecrets. */ -}}
{{- $files := dict -}}
{{- $tls := $nats.tls | default dict -}}
{{- range $name, $key := include "kubewake.secretKeys" . | fromYaml -}}
  {{- $section := ternary $tls $nats (hasPrefix "tls." $key) -}}
  {{- $own := get $section (trimPrefix "tls." $key) -}}
  {{- if and $own (not (include "kubewake.inExtraMount" (list $.root $own))) -}}
    {{- fail (printf "%s.%s names a file that the pod does not have: set %s.%s instead, or write a path under one of extraVolumeMounts" $.natsKey $key $.secretsKey $name) -}}
  {{- else if and $own (hasKey $.secrets $name) -}}
    {{- fail (printf "%s.%s and %s.%s are both set: remove one" $.natsKey $key $.secretsKey $name) -}}
  {{- else if or $own (hasKey $.secrets $name) -}}
    {{- $_ := set $files $name ($own | default (printf "/etc/kubewake-nats/%s" $name)) -}}
    {{- $_ := set $section (trimPrefix "tls." $key) (get $files $name) -}}
  {{- end -}}
{{- end -}}
{{- if $tls }}{{ $_ := set $nats "tls" $tls }}{{ end -}}

{{- if and $files.password (not $nats.user) -}}
  {{- fail (printf "a NATS password needs a user: set %s.user" .natsKey) -}}
{{- end -}}
{{- if ne (empty $files.tlsCert) (empty $files.tlsKey) -}}
  {{- fail (printf "mutual TLS needs %[1]s.tlsCert and %[1]s.tlsKey: set both" .secretsKey) -}}
{{- end -}}
{{- $logins := pick $files "creds" "nkey" "token" "password" | keys | sortAlpha -}}
{{- if gt (len $logins) 1 -}}
  {{- fail (printf "%s and %s give %s, each a way to log in: keep one" .secretsKey .natsKey (join " and " $logins)) -}}
{{- end -}}
{{- toYaml $nats -}}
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

{{/* Takes (list CONTEXT PATH). Not empty if the path lies in one of extraVolumeMounts. */}}
{{- define "kubewake.inExtraMount" -}}
{{- $path := printf "%s/" (last . | toString | clean) -}}
{{- range (first .).Values.extraVolumeMounts -}}
  {{- if hasPrefix (printf "%s/" (clean .mountPath)) $path }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* The ports of a nats.url, with spaces between. */}}
{{- define "kubewake.natsPorts" -}}
{{- range join "," . | nospace | splitList "," | compact -}}
  {{- $usual := get (dict "ws://" "80" "wss://" "443") (regexFind "^wss?://" .) | default "4222" -}}
  {{- regexFind ":[0-9]+(/|$)" . | trimAll ":/" | default $usual | printf "%s " -}}
{{- end -}}
{{- end -}}
