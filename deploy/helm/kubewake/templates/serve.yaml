{{- if (.Values.serve).enabled }}
{{- /* The bridge's values are checked first, so that a mistake in them is not laid to serve's. */}}
{{- $_ := include "kubewake.config" . }}
{{- $serve := .Values.serve }}
{{- if not $serve.tlsSecret }}
  {{- fail "serve needs a certificate: set serve.tlsSecret to the name of a Secret of type kubernetes.io/tls" }}
{{- end }}
{{- $asks := eq ($serve.auth | default "token") "cluster" }}
{{- if and $serve.audience (not $asks) }}
  {{- fail "serve.audience needs serve.auth: cluster" }}
{{- end }}
{{- if and $asks .Values.rbac.create (not .Values.rbac.extraRules) (not (contains "kube-system" (include "kubewake.rules" .))) }}
  {{- fail "serve.auth: cluster needs a bridge that can tell which cluster it records, and these sources give it no ClusterRole: add {apiGroups: [\"\"], resources: [namespaces], resourceNames: [kube-system], verbs: [get]} to rbac.extraRules" }}
{{- end }}
{{- if not (or $serve.tokenSecret $asks) }}
  {{- fail "serve needs a bearer token for its clients: put one in a Secret, and set serve.tokenSecret to its {name, key}; or set serve.auth to cluster" }}
{{- end }}
{{- $config := include "kubewake.serveConfig" . }}
{{- $secrets := include "kubewake.serveNATSSecrets" . | fromYaml }}
{{- $files := dict "tls.crt" (dict "name" $serve.tlsSecret "key" "tls.crt") "tls.key" (dict "name" $serve.tlsSecret "key" "tls.key") }}
{{- with $serve.tokenSecret }}{{ $_ := set $files "token" . }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubewake.serveMetadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- $config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kubewake.serveMetadata" . | nindent 2 }}
spec:
  selector:
    {{- include "kubewake.serveSelectorLabels" . | nindent 4 }}
  {{- /* The pages of a list come from one state, which only the pod that began the list is sure to hold. */}}
  sessionAffinity: ClientIP
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubewake.serveMetadata" . | nindent 2 }}
spec:
  replicas: {{ dig "replicaCount" 1 $serve }}
  selector:
    matchLabels:
      {{- include "kubewake.serveSelectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "kubewake.serveSelectorLabels" . | fromYaml) (.Values.podLabels | default dict) (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (sha256sum $config)) (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      # The bridge's account may be what admits the pod or fills its volumes. serve never gets that one's token.
      serviceAccountName: {{ include (ternary "kubewake.serveName" "kubewake.serviceAccountName" $asks) . | quote }}
      automountServiceAccountToken: {{ $asks }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: kubewake
          {{- include "kubewake.image" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/kubewake/config.yaml
            - --listen=:8443
            - --tls-cert=/etc/kubewake-serve/tls.crt
            - --tls-key=/etc/kubewake-serve/tls.key
            {{- if $serve.tokenSecret }}
            - --token-file=/etc/kubewake-serve/token
            {{- end }}
            {{- if $asks }}
            - --auth=cluster
            {{- end }}
            {{- with $serve.audience }}
            - {{ printf "--audience=%s" . | quote }}
            {{- end }}
            {{- range $serve.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with include "kubewake.env" (list . $serve.resources) | fromYamlArray }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: https
              containerPort: 8443
          livenessProbe:
            httpGet:
              path: /livez
              port: https
              scheme: HTTPS
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: https
              scheme: HTTPS
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with $serve.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/kubewake
              readOnly: true
            - name: serve
              mountPath: /etc/kubewake-serve
              readOnly: true
            {{- if $secrets }}
            - name: nats
              mountPath: /etc/kubewake-nats
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "kubewake.serveName" . }}
        - name: serve
          {{- include "kubewake.projected" $files | nindent 10 }}
        {{- with $secrets }}
        - name: nats
          {{- include "kubewake.projected" . | nindent 10 }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with include "kubewake.placement" . }}
      {{- nindent 6 . }}
      {{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kubewake.serveMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kubewake.serveSelectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: 8443
      {{- with ($serve.networkPolicy).from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    {{- printf "%s %s" (include "kubewake.natsPorts" (fromYaml $config).nats.url) (print (include "kubewake.archivePorts" .) (ternary " 443 6443 8443" "" $asks)) | splitList " " | include "kubewake.egress" | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
