# yaml-language-server: $schema=config.schema.json
#
# Publishes from the cluster of your current kubeconfig to an embedded NATS
# server on 127.0.0.1:4222. Every key is in docs/configuration.md.

cluster: local # the second token of every subject

nats:
  url: "" # empty starts the embedded server; else nats://host:4222
  stream:
    maxAge: 24h

sources:
  - resource: pods
    changes: true # says what differs, and which tool set it
  - resource: services
    changes: true
  - resource: deployments.apps
    changes: true
