# Rendered from deploy/helm/kubewake. In this repository, change the chart and run `go test ./test/deploy -update`.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubewake:kubewake
  labels:
    app.kubernetes.io/name: "kubewake"
    app.kubernetes.io/instance: "kubewake"
rules:
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resourceNames:
    - kube-system
    resources:
    - namespaces
    verbs:
    - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubewake:kubewake
  labels:
    app.kubernetes.io/name: "kubewake"
    app.kubernetes.io/instance: "kubewake"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubewake:kubewake
subjects:
  - kind: ServiceAccount
    name: "kubewake"
    namespace: "kubewake"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubewake:kubewake
  namespace: "kubewake"
  labels:
    app.kubernetes.io/name: "kubewake"
    app.kubernetes.io/instance: "kubewake"
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - kubewake-prod-6398668468
    resources:
    - leases
    verbs:
    - get
    - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubewake:kubewake
  namespace: "kubewake"
  labels:
    app.kubernetes.io/name: "kubewake"
    app.kubernetes.io/instance: "kubewake"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubewake:kubewake
subjects:
  - kind: ServiceAccount
    name: "kubewake"
    namespace: "kubewake"
