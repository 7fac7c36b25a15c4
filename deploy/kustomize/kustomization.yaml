# See docs/install.md. There is no `namespace:` here, because it would also
# move the Roles that belong in the watched namespaces.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - workload.yaml
configMapGenerator:
  - name: kubewake
    namespace: kubewake
    files: [config.yaml]
    options:
      # The name stays, so that running pods reload changed sources.
      disableNameSuffixHash: true
