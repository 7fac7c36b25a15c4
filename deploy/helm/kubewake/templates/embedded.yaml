{{- if .Values.embedded.enabled }}
{{- $name := printf "%s-nats" (include "kubewake.fullname" .) -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kubewake.labels" . | nindent 4 }}
spec:
  # Subscribers can read the stream even while the bridge cannot write.
  publishNotReadyAddresses: true
  selector:
    {{- include "kubewake.selectorLabels" . | nindent 4 }}
  ports:
    - name: nats
      port: 4222
      targetPort: nats
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "kubewake.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.embedded.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .Values.embedded.size }}
{{- if not (.Values.natsSecrets | default dict).password }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kubewake.labels" . | nindent 4 }}
data:
  {{- /* An upgrade keeps the password that subscribers already have. */}}
  password: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" "" | default (randAlphaNum 32 | b64enc) | quote }}
{{- end }}
{{- end }}
