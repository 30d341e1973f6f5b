# For Kubernetes 1.34 and 1.35. docs/install.md has the API server's flags, and the other versions.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - admission-policy.yaml
