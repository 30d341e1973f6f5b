# Made by `make manifests`. Do not edit.
# The account under which `jobferry agent` runs, with all that it does.
apiVersion: v1
kind: Namespace
metadata:
  name: jobferry-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
  namespace: jobferry-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules]
    verbs: [list, watch, patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobferry-agent
subjects:
  - kind: ServiceAccount
    name: jobferry-agent
    namespace: jobferry-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
  namespace: jobferry-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
  namespace: jobferry-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jobferry-agent
subjects:
  - kind: ServiceAccount
    name: jobferry-agent
    namespace: jobferry-system
