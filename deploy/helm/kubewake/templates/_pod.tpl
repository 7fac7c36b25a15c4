{{/* What the pods of the bridge and of serve have in common. */}}

{{- define "kubewake.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{/* GOMEMLIMIT, extraEnv and the archive's keys. Takes (list CONTEXT RESOURCES). */}}
{{- define "kubewake.env" -}}
{{- $env := (first .).Values.extraEnv | default list -}}
{{- $given := list -}}
{{- range $env }}{{ $given = append $given .name }}{{ end -}}
{{- $limit := ((index . 1).limits).memory -}}
{{- if and $limit (not (has "GOMEMLIMIT" $given)) -}}
  {{- $env = prepend $env (dict "name" "GOMEMLIMIT" "value" (include "kubewake.goMemLimit" $limit)) -}}
{{- end -}}
{{- with ((first .).Values.archive).credentialsSecret -}}
  {{- $secret := . -}}
  {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" -}}
    {{- /* A missing Secret fails the archive, and must not keep the bridge from starting. */ -}}
    {{- $env = append $env (dict "name" . "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" . "optional" true))) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $env -}}
{{- end -}}

{{/* A volume's source, from a map of file names to Secrets' {name, key}. */}}
{{- define "kubewake.projected" -}}
projected:
  sources:
    {{- range $file, $secret := . }}
    - secret:
        name: {{ quote $secret.name }}
        items:
          - key: {{ quote $secret.key }}
            path: {{ $file }}
    {{- end }}
{{- end -}}

{{/* The values that go into a pod's spec as they are. */}}
{{- define "kubewake.placement" -}}
{{- $set := dict -}}
{{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" -}}
  {{- if $value }}{{ $_ := set $set $key $value }}{{ end -}}
{{- end -}}
{{- with $set }}{{ toYaml . }}{{ end -}}
{{- end -}}

{{/* An egress rule for DNS and a list of TCP ports. A policy sees the port behind a Service, which for OpenShift's DNS is 5353. */}}
{{- define "kubewake.egress" -}}
{{- $dns := list "53" "5353" -}}
- ports:
    {{- range $dns }}
    - port: {{ . }}
      protocol: UDP
    {{- end }}
    {{- range concat $dns . | compact | uniq }}
    - port: {{ . }}
    {{- end }}
{{- end -}}

{{/* The ports of the archive's store, and of the services that give a pod its role. */}}
{{- define "kubewake.archivePorts" -}}
{{- if hasPrefix "s3:" (dig "archive" "url" "" .Values.config) -}}
443 80 {{ dig "archive" "endpoint" "" .Values.config | regexFind ":[0-9]+" | trimPrefix ":" }}
{{- end -}}
{{- end -}}
