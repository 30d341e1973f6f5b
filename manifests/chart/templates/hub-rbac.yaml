{{- if .Values.hub.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "jobferry.metadata" "hub" | nindent 2 }}
  {{- include "jobferry.optional" (list 2 (dict "annotations" .Values.hub.serviceAccountAnnotations)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "jobferry.clusterMetadata" "hub" | nindent 2 }}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "jobferry.clusterMetadata" "hub" | nindent 2 }}
{{ include "jobferry.binding" (list "ClusterRole" "hub") }}
---
# For workers with copySecrets. Bind it in the namespaces whose Secrets may leave the hub, or in all.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-hub-secrets
  labels:
    {{- include "jobferry.labels" "hub" | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
{{- if .Values.hub.copySecrets }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobferry-hub-secrets
  labels:
    {{- include "jobferry.labels" "hub" | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobferry-hub-secrets
subjects:
  - kind: ServiceAccount
    name: jobferry-hub
    namespace: jobferry-system
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "jobferry.metadata" "hub" | nindent 2 }}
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
  {{- include "jobferry.metadata" "hub" | nindent 2 }}
{{ include "jobferry.binding" (list "Role" "hub") }}
{{- end }}
