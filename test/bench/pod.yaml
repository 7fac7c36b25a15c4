# A Deployment's running pod, with every default filled in. As JSON it has about 4.5 kB.
apiVersion: v1
kind: Pod
metadata:
  generateName: web-7d9c6b5f48-
  creationTimestamp: "2026-01-05T09:00:00Z"
  labels: {app.kubernetes.io/name: web, app.kubernetes.io/version: 1.42.0, pod-template-hash: 7d9c6b5f48}
  annotations: {prometheus.io/scrape: "true"}
  ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: web-7d9c6b5f48, uid: 5b0c7a52-6f1e-4d0b-9a57-3c1f2e8d9b44, controller: true, blockOwnerDeletion: true}
  managedFields:
    - manager: kube-controller-manager
      operation: Update
      apiVersion: v1
      time: "2026-01-05T09:00:00Z"
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations: {.: {}, f:prometheus.io/scrape: {}}
          f:generateName: {}
          f:labels: {.: {}, f:app.kubernetes.io/name: {}, f:app.kubernetes.io/version: {}, f:pod-template-hash: {}}
          f:ownerReferences: {.: {}, 'k:{"uid":"5b0c7a52-6f1e-4d0b-9a57-3c1f2e8d9b44"}': {}}
        f:spec:
          f:containers:
            k:{"name":"web"}:
              f:env: {.: {}, 'k:{"name":"LOG_LEVEL"}': {.: {}, f:name: {}, f:value: {}}}
              f:image: {}
              f:imagePullPolicy: {}
              f:name: {}
              f:ports: {.: {}, 'k:{"containerPort":8080,"protocol":"TCP"}': {.: {}, f:containerPort: {}, f:name: {}, f:protocol: {}}}
              f:resources: {.: {}, f:limits: {.: {}, f:memory: {}}, f:requests: {.: {}, f:cpu: {}, f:memory: {}}}
              f:terminationMessagePath: {}
              f:terminationMessagePolicy: {}
          f:dnsPolicy: {}
          f:restartPolicy: {}
          f:schedulerName: {}
          f:terminationGracePeriodSeconds: {}
    - manager: kubelet
      operation: Update
      apiVersion: v1
      time: "2026-01-05T09:00:04Z"
      subresource: status
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:conditions:
            k:{"type":"ContainersReady"}: &condition {.: {}, f:lastProbeTime: {}, f:lastTransitionTime: {}, f:status: {}, f:type: {}}
            k:{"type":"Initialized"}: *condition
            k:{"type":"Ready"}: *condition
          f:containerStatuses: {}
          f:hostIP: {}
          f:phase: {}
          f:podIP: {}
          f:startTime: {}
spec:
  containers:
    - name: web
      image: registry.example.com/shop/web:1.42.0
      imagePullPolicy: IfNotPresent
      ports: [{name: http, containerPort: 8080, protocol: TCP}]
      env: [{name: LOG_LEVEL, value: info}]
      resources: {limits: {memory: 256Mi}, requests: {cpu: 100m, memory: 128Mi}}
      volumeMounts: [{name: kube-api-access, readOnly: true, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
  volumes:
    - name: kube-api-access
      projected:
        defaultMode: 420
        sources:
          - serviceAccountToken: {expirationSeconds: 3607, path: token}
          - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  restartPolicy: Always
  terminationGracePeriodSeconds: 30
  dnsPolicy: ClusterFirst
  serviceAccountName: default
  serviceAccount: default
  securityContext: {}
  schedulerName: default-scheduler
  enableServiceLinks: true
  tolerations:
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
status:
  phase: Running
  conditions:
    - {type: Initialized, status: "True", lastTransitionTime: "2026-01-05T09:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-01-05T09:00:04Z"}
    - {type: ContainersReady, status: "True", lastTransitionTime: "2026-01-05T09:00:04Z"}
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-01-05T09:00:00Z"}
  hostIP: 192.0.2.10
  podIP: 198.51.100.7
  podIPs: [{ip: 198.51.100.7}]
  startTime: "2026-01-05T09:00:00Z"
  qosClass: Burstable
  containerStatuses:
    - name: web
      state: {running: {startedAt: "2026-01-05T09:00:03Z"}}
      ready: true
      started: true
      image: registry.example.com/shop/web:1.42.0
      imageID: registry.example.com/shop/web@sha256:3f8a1c0be2d94765a1b0c9d8e7f6a5b4c3d2e1f00f1e2d3c4b5a69788796a5b4
