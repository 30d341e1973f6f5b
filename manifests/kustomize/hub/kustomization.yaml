# To uninstall, follow docs/install.md. A bare `kubectl delete -k` also deletes the CRDs and the
# namespace, and with them your own objects.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - hub.yaml
