# The account under which the hub acts on a worker. Nothing else is installed there.
apiVersion: v1
kind: Namespace
metadata:
  name: jobferry-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobferry-worker
  namespace: jobferry-system
---
# Kubernetes fills in the token. Deleting this Secret revokes it.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: jobferry-worker-token
  namespace: jobferry-system
  annotations:
    kubernetes.io/service-account.name: jobferry-worker
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-worker
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  # To give a moved Job its progress.
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # `delete` is for pods whose mirror was deleted without them.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  # To know what admission will add to a pod, or refuse.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobferry-worker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobferry-worker
subjects:
  - kind: ServiceAccount
    name: jobferry-worker
    namespace: jobferry-system
