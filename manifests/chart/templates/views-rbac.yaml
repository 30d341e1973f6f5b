{{- if include "jobferry.servesViews" . }}
# The hub makes the APIService, with this role as its owner, so that an uninstall removes it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "jobferry.clusterMetadata" "views" | nindent 2 }}
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.views.jobferry.io]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [jobferry-views]
    verbs: [get]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "jobferry.clusterMetadata" "views" | nindent 2 }}
{{ include "jobferry.grant" (list "ClusterRole" "jobferry-views" "hub") }}
---
# For users. The built-in roles view, edit and admin include it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "jobferry.clusterMetadata" "views-reader" | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [views.jobferry.io]
    resources: [jobs/log, jobs/why]
    verbs: [get]
  - apiGroups: [views.jobferry.io]
    resources: [workers]
    verbs: [list]
{{- end }}
