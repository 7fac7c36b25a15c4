# Rendered from deploy/helm/kubewake. In this repository, change the chart and run `go test ./test/deploy -update`.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kubewake
  namespace: "kubewake"
  labels:
    app.kubernetes.io/name: "kubewake"
    app.kubernetes.io/instance: "kubewake"
spec:
  maxUnavailable: 1
  # With NATS away no pod is ready, which must not block a drain: NATS may be waiting for it.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "kubewake"
      app.kubernetes.io/instance: "kubewake"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "kubewake"
  namespace: "kubewake"
  labels:
    app.kubernetes.io/name: "kubewake"
    app.kubernetes.io/instance: "kubewake"
---
apiVersion: v1
kind: Service
metadata:
  name: kubewake
  namespace: "kubewake"
  labels:
    app.kubernetes.io/name: "kubewake"
    app.kubernetes.io/instance: "kubewake"
spec:
  selector:
    app.kubernetes.io/name: "kubewake"
    app.kubernetes.io/instance: "kubewake"
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubewake
  namespace: "kubewake"
  labels:
    app.kubernetes.io/name: "kubewake"
    app.kubernetes.io/instance: "kubewake"
spec:
  replicas: 2
  # A standby is ready, so a new pod can stand by before an old one goes.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: "kubewake"
      app.kubernetes.io/instance: "kubewake"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: kubewake
        app.kubernetes.io/name: kubewake
    spec:
      serviceAccountName: "kubewake"
      automountServiceAccountToken: true
      # A Service named kubewake would otherwise set KUBEWAKE_* variables, which are read as config.
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kubewake
          image: "kubewake:v0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/kubewake/config.yaml
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: GOMEMLIMIT
              value: 460MiB
          ports:
            - name: http
              containerPort: 8080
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
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          # Whole directories: the kubelet never updates a file that is mounted with subPath.
          volumeMounts:
            - name: config
              mountPath: /etc/kubewake
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: kubewake
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: "kubewake"
              app.kubernetes.io/instance: "kubewake"
          # Or the pods that a rolling update is about to remove would count.
          matchLabelKeys: [pod-template-hash]
