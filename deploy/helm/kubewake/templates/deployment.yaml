{{- $fullname := include "kubewake.fullname" . }}
{{- $embedded := .Values.embedded.enabled }}
{{- $secrets := include "kubewake.natsSecrets" . | fromYaml }}
{{- /* The bridge reloads these keys by itself. */}}
{{- $fixed := omit (include "kubewake.config" . | fromYaml) "sources" "routes" "maxFeeds" }}
{{- $attribution := (.Values.attribution).enabled }}
{{- if $attribution }}{{ $_ := set $fixed "token" (include "kubewake.attributionData" . | fromYaml).token }}{{ end }}
{{- $checksum := toJson $fixed | sha256sum -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubewake.metadata" . | nindent 2 }}
spec:
  {{- if $embedded }}
  replicas: {{ min 1 .Values.replicaCount }}
  # Two servers cannot share the volume.
  strategy:
    type: Recreate
  {{- else }}
  replicas: {{ .Values.replicaCount }}
  # A standby is ready, so a new pod can stand by before an old one goes.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  {{- end }}
  selector:
    matchLabels:
      {{- include "kubewake.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "kubewake.selectorLabels" . | fromYaml) (.Values.podLabels | default dict) (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" $checksum) (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "kubewake.serviceAccountName" . | quote }}
      automountServiceAccountToken: true
      # A Service named kubewake would otherwise set KUBEWAKE_* variables, which are read as config.
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: kubewake
          {{- include "kubewake.image" . | nindent 10 }}
          args:
            - run
            - --config=/etc/kubewake/config.yaml
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with include "kubewake.env" (list . .Values.resources) | fromYamlArray }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
            {{- if $attribution }}
            - name: webhook
              containerPort: 8443
            {{- end }}
            {{- if $embedded }}
            - name: nats
              containerPort: 4222
            {{- end }}
          {{- if $embedded }}
          # After a crash the server reads its whole store.
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
            failureThreshold: 300
          {{- end }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          # Whole directories: the kubelet never updates a file that is mounted with subPath.
          volumeMounts:
            - name: config
              mountPath: /etc/kubewake
              readOnly: true
            {{- if $secrets }}
            - name: nats
              mountPath: /etc/kubewake-nats
              readOnly: true
            {{- end }}
            {{- if $attribution }}
            - name: attribution
              mountPath: /etc/kubewake-attribution
              readOnly: true
            {{- end }}
            {{- if .Values.routeSecrets }}
            - name: routes
              mountPath: /etc/kubewake-routes
              readOnly: true
            {{- end }}
            {{- if $embedded }}
            - name: data
              mountPath: /var/lib/kubewake
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $fullname }}
        {{- if $secrets }}
        - name: nats
          {{- include "kubewake.projected" $secrets | nindent 10 }}
        {{- end }}
        {{- if $attribution }}
        {{- $own := printf "%s-attribution" $fullname }}
        {{- $tls := (.Values.attribution.certManager).enabled | default false | ternary (print $own "-tls") $own }}
        - name: attribution
          {{- include "kubewake.projected" (dict "token" (dict "name" $own "key" "token") "tls.crt" (dict "name" $tls "key" "tls.crt") "tls.key" (dict "name" $tls "key" "tls.key")) | nindent 10 }}
        {{- end }}
        {{- with .Values.routeSecrets }}
        - name: routes
          projected:
            sources:
              {{- range $file, $secret := . }}
              - secret:
                  name: {{ quote $secret.name }}
                  # A missing Secret fails its route, and must not keep the bridge from starting.
                  optional: true
                  items:
                    - key: {{ quote $secret.key }}
                      path: {{ quote $file }}
              {{- end }}
        {{- end }}
        {{- if $embedded }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ $fullname }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "kubewake.selectorLabels" . | nindent 14 }}
          # Or the pods that a rolling update is about to remove would count.
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      {{- with include "kubewake.placement" . }}
      {{- nindent 6 . }}
      {{- end }}
