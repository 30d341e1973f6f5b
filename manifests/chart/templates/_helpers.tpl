{{/* The labels of a component. They are also its selector, which cannot be changed. */}}
{{- define "jobferry.labels" -}}
app.kubernetes.io/name: jobferry
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The name and labels of a component's cluster-wide objects. */}}
{{- define "jobferry.clusterMetadata" -}}
name: jobferry-{{ . }}
labels:
  {{- include "jobferry.labels" . | nindent 2 }}
{{- end }}

{{- define "jobferry.metadata" -}}
{{ include "jobferry.clusterMetadata" . }}
namespace: jobferry-system
{{- end }}

{{/* What follows the metadata in a binding. Takes a list: the role's kind, and the component. */}}
{{- define "jobferry.binding" -}}
{{ include "jobferry.grant" (list (first .) (print "jobferry-" (last .)) (last .)) }}
{{- end }}

{{/* The same for a role of any name. Takes a list: the role's kind and name, and the component. */}}
{{- define "jobferry.grant" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ first . }}
  name: {{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: jobferry-{{ last . }}
    namespace: jobferry-system
{{- end }}

{{/* Those entries of a dict that are not empty. Takes a list: the indentation, and the dict. */}}
{{- define "jobferry.optional" -}}
{{- range $key, $value := last . }}
{{- if $value }}{{ dict $key $value | toYaml | nindent (first $) }}{{ end }}
{{- end }}
{{- end }}

{{/* What Pod Security `restricted` asks of a container. */}}
{{- define "jobferry.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* Where and as whom a pod runs. Takes a dict: `root`, and the values of a `server`. */}}
{{- define "jobferry.pod" -}}
enableServiceLinks: false
{{- include "jobferry.optional" (list 0 (pick .server "hostNetwork" "nodeSelector" "tolerations" "affinity" "priorityClassName")) }}
{{- include "jobferry.optional" (list 0 (dict "imagePullSecrets" .root.Values.image.pullSecrets "securityContext" .root.Values.podSecurityContext)) }}
{{- end }}

{{/* A container of our image, but for its name and arguments. Takes the same dict, and perhaps more `env`. */}}
{{- define "jobferry.container" -}}
{{- $env := .env | default list }}
{{- with .root.Values.apiServer }}
{{- if .host }}
{{- $env = append $env (dict "name" "KUBERNETES_SERVICE_HOST" "value" .host) }}
{{- $env = append $env (dict "name" "KUBERNETES_SERVICE_PORT" "value" (toString .port)) }}
{{- end }}
{{- end -}}
image: {{ .root.Values.image.repository }}:{{ .root.Values.image.tag | default .root.Chart.AppVersion }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "jobferry.restricted" . }}
{{- include "jobferry.optional" (list 0 (dict "env" (concat $env (.server.env | default list)) "resources" .server.resources)) }}
{{- end }}

{{/* A CRD that outlives the release, since deleting it would delete its objects. Takes its text. */}}
{{- define "jobferry.crd" -}}
---
{{ merge (fromYaml .) (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}

{{/* Empty unless replicas serve the aggregated API. Registered without any, it would break discovery. */}}
{{- define "jobferry.servesViews" -}}
{{- if and .Values.hub.enabled .Values.hub.views.enabled .Values.hub.replicas }}true{{ end }}
{{- end }}

{{/* As `all`, the descriptions of the kinds that are switched on. */}}
{{- define "jobferry.kinds" -}}
{{- $all := .Values.hub.customKinds }}
{{- range .Values.hub.kinds }}
{{- $parts := splitList "=" . }}
{{- $file := $.Files.Get (printf "files/kinds/%s.yaml" (first $parts | lower)) }}
{{- if not $file }}{{ fail (printf "hub.kinds: %s is not built in; describe it in hub.customKinds" (first $parts)) }}{{ end }}
{{- $kind := fromYaml $file }}
{{- if rest $parts }}{{ $_ := set $kind "claim" (rest $parts | join "=") }}{{ end }}
{{- $all = append $all $kind }}
{{- end }}
{{- toYaml (dict "all" $all) }}
{{- end }}
