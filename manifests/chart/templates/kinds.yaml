{{- $kinds := (include "jobferry.kinds" . | fromYaml).all }}
{{- $claims := .Values.hub.managedBy }}
{{- range $kinds }}{{ $claims = append $claims .claim }}{{ end }}
{{- $meetsKueue := has "kueue.x-k8s.io/multikueue" $claims }}
{{- if and .Values.hub.enabled (or $kinds $meetsKueue) }}
{{- $read := list }}
{{- $definitions := list }}
{{- $hasRecords := false }}
{{- range $kinds }}
{{- if ne (.record | default "") "Conditions" }}{{ $hasRecords = true }}{{ end }}
{{- if eq (.podSetsFrom | default "") "TrainingRuntime" }}
{{- $read = list "trainingruntimes" "clustertrainingruntimes" }}
{{- end }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "jobferry.clusterMetadata" "kinds" | nindent 2 }}
rules:
  {{- range $kinds }}
  {{- $group := .apiVersion | splitList "/" | first }}
  {{- $definitions = append $definitions (print .plural "." $group) }}
  - apiGroups: [{{ $group | quote }}]
    resources: [{{ .plural | quote }}]
    verbs: [get, list, watch]
  - apiGroups: [{{ $group | quote }}]
    resources: [{{ print .plural "/status" | quote }}]
    verbs: [update]
  {{- end }}
  {{- range $read }}
  {{- $definitions = append $definitions (print . ".trainer.kubeflow.org") }}
  - apiGroups: [trainer.kubeflow.org]
    resources: [{{ . }}]
    verbs: [list, watch]
  {{- end }}
  {{- if $hasRecords }}
  {{- $definitions = append $definitions "placementrecords.jobferry.io" }}
  - apiGroups: [jobferry.io]
    resources: [placementrecords]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  {{- with $definitions }}
  # To tell a kind that is gone from a version that is not served.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ toJson . }}
    verbs: [get]
  {{- end }}
  {{- if $meetsKueue }}
  # To see whether MultiKueue is in use.
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks]
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "jobferry.clusterMetadata" "kinds" | nindent 2 }}
{{ include "jobferry.grant" (list "ClusterRole" "jobferry-kinds" "hub") }}
{{- if $hasRecords }}
---
# For users. The built-in roles view, edit and admin include it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "jobferry.clusterMetadata" "records-reader" | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [jobferry.io]
    resources: [placementrecords]
    verbs: [get, list, watch]
{{- end }}
{{- if $kinds }}
---
# The hub fills it with the kinds that are switched on, for commands.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "jobferry.metadata" "kinds" | nindent 2 }}
{{- range $name, $verbs := dict "kinds" (list "create" "patch") "kinds-reader" (list "get") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "jobferry.metadata" $name | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [jobferry-kinds]
    verbs: {{ toJson $verbs }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "jobferry.metadata" "kinds" | nindent 2 }}
{{ include "jobferry.grant" (list "Role" "jobferry-kinds" "hub") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "jobferry.metadata" "kinds-reader" | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jobferry-kinds-reader
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
{{- end }}
{{- end }}
