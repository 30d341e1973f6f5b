{{/* After an uninstall the servers have no rights left, so they cannot put their finalizers back. */}}
{{- $resources := dict "hub" (list "jobferry.io" "workerclusters") "agent" (list "readiness.node.x-k8s.io" "nodereadinessrules") }}
{{- range $server, $resource := $resources }}
{{- $pod := dict "root" $ "server" (get $.Values $server) }}
{{- $name := print $server "-uninstall" }}
{{- if $pod.server.enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "jobferry.metadata" $name | nindent 2 }}
  {{- include "jobferry.hook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "jobferry.clusterMetadata" $name | nindent 2 }}
  {{- include "jobferry.hook" 0 | nindent 2 }}
rules:
  - apiGroups: [{{ first $resource }}]
    resources: [{{ last $resource }}]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "jobferry.clusterMetadata" $name | nindent 2 }}
  {{- include "jobferry.hook" 0 | nindent 2 }}
{{ include "jobferry.binding" (list "ClusterRole" $name) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "jobferry.metadata" $name | nindent 2 }}
  {{- include "jobferry.hook" 1 | nindent 2 }}
spec:
  # A Job that is left over must not run after the next install.
  activeDeadlineSeconds: 240
  template:
    spec:
      serviceAccountName: jobferry-{{ $name }}
      restartPolicy: Never
      {{- include "jobferry.pod" $pod | nindent 6 }}
      containers:
        - name: remove-finalizers
          args: [remove-finalizers, {{ $server }}]
          {{- include "jobferry.container" $pod | nindent 10 }}
{{- end }}
{{- end }}

{{- define "jobferry.hook" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
