apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubewake.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "kubewake.config" . | nindent 4 }}
