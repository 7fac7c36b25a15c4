{{- if .Values.rbac.create }}
{{- /* These stand outside the release's namespace too, where its name alone is not unique. */}}
{{- $name := printf "%s:%s" (include "kubewake.fullname" .) .Release.Namespace }}
{{- range $namespace, $rules := include "kubewake.rules" . | fromJson }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "kubewake.labels" $ | nindent 4 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "kubewake.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "kubewake.serviceAccountName" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- else if .Values.rbac.extraRules }}
{{- fail "rbac.create is false, so the chart makes no role: put rbac.extraRules in your own" }}
{{- end }}
