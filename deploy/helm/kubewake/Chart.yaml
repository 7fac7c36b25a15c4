apiVersion: v2
name: kubewake
description: Turns the Kubernetes watch API into a durable, ordered event log on NATS JetStream
type: application
version: 0.1.0
appVersion: v0.1.0
keywords: [kubernetes, nats, jetstream, events]
