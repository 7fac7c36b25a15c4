{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicaCount) 1) (not .Values.embedded.enabled) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kubewake.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # With NATS away no pod is ready, which must not block a drain: NATS may be waiting for it.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "kubewake.selectorLabels" . | nindent 6 }}
{{- end }}
