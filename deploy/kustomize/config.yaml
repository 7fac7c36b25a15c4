# Rendered from deploy/helm/kubewake. In this repository, change the chart and run `go test ./test/deploy -update`.
cluster: prod
http:
  listen: :8080
leaderElection:
  enabled: true
nats:
  url: nats://nats.nats.svc:4222
sources:
- changes: true
  resource: pods
- changes: true
  resource: deployments.apps
