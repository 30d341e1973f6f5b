# For a worker with copySecrets, beside worker.yaml. Its policy keeps these rights to the hub's own copies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-worker-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobferry-worker-secrets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobferry-worker-secrets
subjects:
  - kind: ServiceAccount
    name: jobferry-worker
    namespace: jobferry-system
