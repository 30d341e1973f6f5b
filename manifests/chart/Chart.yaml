apiVersion: v2
name: jobferry
description: A multi-cluster Job dispatcher for Kubernetes, and its node readiness agent
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.32.0-0"
