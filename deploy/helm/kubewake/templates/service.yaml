apiVersion: v1
kind: Service
metadata:
  {{- include "kubewake.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "kubewake.selectorLabels" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
    {{- if (.Values.attribution).enabled }}
    - name: webhook
      port: 8443
      targetPort: webhook
    {{- end }}
