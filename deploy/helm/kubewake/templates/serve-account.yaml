{{- if and (.Values.serve).enabled (eq ((.Values.serve).auth | default "token") "cluster") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kubewake.serveMetadata" . | nindent 2 }}
  {{- /* They may give a cloud role, which reads the archive. */}}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if .Values.rbac.create }}
{{- $metadata := omit (include "kubewake.serveMetadata" . | fromYaml) "namespace" }}
{{- $_ := set $metadata "name" (printf "%s:%s" $metadata.name .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $metadata.name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "kubewake.serveName" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}
