{{/*
The rules that the config needs, as a map from a namespace, or "" for the whole cluster, to its rules.
A test holds them equal to those of `kubewake rbac`. rbac.extraRules come last.
*/}}
{{- define "kubewake.rules" -}}
{{- $builtIn := .Files.Get "files/resources.yaml" | fromYaml -}}
{{- /* namespace → group → plurals */ -}}
{{- $reads := dict -}}
{{- /* The names of the sources' CRDs. An empty one stands for all. */ -}}
{{- $definitions := list -}}
{{- range $i, $source := .Values.config.sources -}}
  {{- if kindIs "string" $source }}{{ $source = dict "resource" $source }}{{ end -}}
  {{- $where := printf "config.sources[%d]" $i -}}
  {{- $resource := include "kubewake.resolve" (dict "resource" $source.resource "where" $where "builtIn" $builtIn "served" $.Capabilities.APIVersions "readAll" $.Values.rbac.allowReadAll) | fromYaml -}}
  {{- $selects := hasKey $source "namespaceSelector" -}}
  {{- if and $resource.clusterScoped (or $source.namespaces $source.excludeNamespaces $selects) -}}
    {{- fail (printf "%s: %s is cluster-scoped: remove namespaces, excludeNamespaces and namespaceSelector" $where $source.resource) -}}
  {{- end -}}
  {{- if and $.Values.rbac.namespaced (or $selects (not $source.namespaces)) -}}
    {{- $fix := ternary "remove this cluster-scoped source" (printf "list its namespaces, such as `namespaces: [%s]`" $.Release.Namespace) (not (empty $resource.clusterScoped)) -}}
    {{- fail (printf "%s: rbac.namespaced allows no cluster-wide right, and %s needs one: %s" $where $source.resource $fix) -}}
  {{- end -}}
  {{- if not (hasKey $resource "clusterScoped") -}}
    {{- range $group := $resource.groups -}}
      {{- if regexMatch "[.*]" $group -}}
        {{- $definitions = append $definitions (ternary "" (printf "%s.%s" $resource.plural $group) (eq $resource.plural "*")) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $needs := list $resource -}}
  {{- if $selects }}{{ $needs = append $needs (dict "groups" (list "") "plural" "namespaces") }}{{ end -}}
  {{- range $namespace := ternary $source.namespaces (list ($source.namespaces | default "")) (kindIs "slice" $source.namespaces) -}}
    {{- $groups := get $reads $namespace | default dict -}}
    {{- range $need := $needs -}}
      {{- range $group := $need.groups -}}
        {{- $_ := set $groups $group (append (get $groups $group | default list) $need.plural) -}}
      {{- end -}}
    {{- end -}}
    {{- $_ := set $reads $namespace $groups -}}
  {{- end -}}
{{- end -}}

{{- $rules := dict -}}
{{- range $namespace, $groups := $reads -}}
  {{- $list := list -}}
  {{- range $group, $plurals := $groups -}}
    {{- $list = append $list (dict "apiGroups" (list $group) "resources" (uniq $plurals | sortAlpha) "verbs" (list "list" "watch")) -}}
  {{- end -}}
  {{- if not $namespace -}}
    {{- /* Its UID is the cluster's identity. */ -}}
    {{- $list = append $list (dict "apiGroups" (list "") "resources" (list "namespaces") "resourceNames" (list "kube-system") "verbs" (list "get")) -}}
    {{- range $name := uniq $definitions | sortAlpha -}}
      {{- $rule := dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "verbs" (list "get") -}}
      {{- if $name }}{{ $_ := set $rule "resourceNames" (list $name) }}{{ end -}}
      {{- $list = append $list $rule -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $rules $namespace $list -}}
{{- end -}}

{{- if not .Values.embedded.enabled -}}
  {{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") -}}
  {{- /* RBAC cannot limit create to a name. */ -}}
  {{- $create := merge (dict "verbs" (list "create")) $leases -}}
  {{- $hold := merge (dict "verbs" (list "get" "update") "resourceNames" (list (include "kubewake.leaseName" .))) $leases -}}
  {{- $_ := set $rules .Release.Namespace (concat (get $rules .Release.Namespace | default list) (list $create $hold)) -}}
{{- end -}}

{{- with $extra := .Values.rbac.extraRules -}}
  {{- $scopes := ternary (append (keys $rules) $.Release.Namespace | uniq) (list "") (not (empty $.Values.rbac.namespaced)) -}}
  {{- range $scopes -}}
    {{- $_ := set $rules . (concat (get $rules . | default list) $extra) -}}
  {{- end -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}
