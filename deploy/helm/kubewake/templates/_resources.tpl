{{/*
Resolves a source's resource to {groups, plural, clusterScoped} without discovery.
Takes (dict "resource" NAME "where" KEY "builtIn" TABLE "served" API_VERSIONS "readAll" OPT_IN), where TABLE is files/resources.yaml.
*/}}
{{- define "kubewake.resolve" -}}
{{- $given := trim .resource -}}
{{- $name := splitList "." $given | first -}}
{{- $qualifier := splitList "." $given | rest -}}
{{- if contains "/" $given -}}
  {{- $name = splitList "/" $given | last -}}
  {{- $qualifier = splitList "/" $given | initial | reverse -}}
{{- end -}}
{{- $group := regexReplaceAll "^v[0-9]+((alpha|beta)[0-9]+)?([.]|$)" (join "." $qualifier | lower) "" -}}
{{- if eq $group "core" }}{{ $group = "" }}{{ end -}}

{{- $found := list -}}
{{- /* A custom resource's group has a dot. */ -}}
{{- $whole := contains "." $group -}}
{{- range $key, $entry := .builtIn -}}
  {{- $plural := splitList "." $key | first -}}
  {{- $own := splitList "." $key | rest | join "." -}}
  {{- if and $own (eq $own $group) }}{{ $whole = true }}{{ end -}}
  {{- /* As in kubectl, the start of a group will do. */ -}}
  {{- if and (has (lower $name) (append $entry.names $plural)) (or (not $qualifier) (hasPrefix (printf "%s." $group) (printf "%s." $own))) -}}
    {{- $match := dict "groups" (list $own) "plural" $plural "clusterScoped" $entry.clusterScoped -}}
    {{- $found = ternary (prepend $found $match) (append $found $match) (eq $own "") -}}
  {{- end -}}
{{- end -}}

{{- $otherwise := "or set rbac.create=false and apply the output of `kubewake rbac`" -}}
{{- if and (eq $given "*") .readAll -}}
  {{- dict "groups" (list "*") "plural" "*" | toYaml -}}
{{- else if eq $given "*" -}}
  {{- fail (printf "%s: a rule for \"*\" would also let the bridge read every Secret. Name the groups, such as \"*.apps\", or accept that with rbac.allowReadAll=true" .where) -}}
{{- else if and (eq $name "*") (or (not $group) (contains "*" $group)) -}}
  {{- fail (printf "%s: a rule for %q would also let the bridge read every Secret. Name the resources, %s" .where .resource $otherwise) -}}
{{- else if eq $name "*" -}}
  {{- /* The wildcard covers subgroups, which a rule must name one by one. */ -}}
  {{- $groups := list $group -}}
  {{- range .served -}}
    {{- $served := splitList "/" . | first -}}
    {{- if hasSuffix (printf ".%s" $group) $served }}{{ $groups = append $groups $served }}{{ end -}}
  {{- end -}}
  {{- dict "groups" (uniq $groups) "plural" "*" | toYaml -}}
{{- else if and $found (or (eq (len $found) 1) (has "" (first $found).groups)) -}}
  {{- /* The core group wins a tie. */ -}}
  {{- first $found | toYaml -}}
{{- else if and $whole (regexMatch "^[a-z0-9-]+s$" $name) -}}
  {{- dict "groups" (list $group) "plural" $name | toYaml -}}
{{- else -}}
  {{- fail (printf "%s: the chart cannot derive rights for %q. Write the resource's plural and its whole group, such as certificates.cert-manager.io, %s" .where .resource $otherwise) -}}
{{- end -}}
{{- end -}}
