# Made by `make manifests`. Do not edit.
# The account under which `jobferry hub` runs, with all that it does.
apiVersion: v1
kind: Namespace
metadata:
  name: jobferry-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
  namespace: jobferry-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # `get` and `patch` are for folding repeats into one Event.
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  - apiGroups: [jobferry.io]
    resources: [workerclusters]
    verbs: [list, watch, patch]
  - apiGroups: [jobferry.io]
    resources: [queues]
    verbs: [list, watch]
  - apiGroups: [jobferry.io]
    resources: [workerclusters/status, queues/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  # To copy those that Jobs refer to. One in kube-system names the API server's front proxy.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch]
  # They say whether the feature gate JobManagedBy is on. Without this, the hub starts unchecked.
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
# For workers with copySecrets. Bind it in the namespaces whose Secrets may leave the hub, or in all.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-hub-secrets
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobferry-hub
subjects:
  - kind: ServiceAccount
    name: jobferry-hub
    namespace: jobferry-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
  namespace: jobferry-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
  namespace: jobferry-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jobferry-hub
subjects:
  - kind: ServiceAccount
    name: jobferry-hub
    namespace: jobferry-system
