{{- if .Values.hub.enabled }}
{{- $hub := dict "root" . "name" "hub" "server" .Values.hub "args" list }}
{{- range .Values.hub.managedBy }}
{{- $_ := set $hub "args" (append $hub.args (print "--managed-by=" .)) }}
{{- end }}
{{- with .Values.hub.credentialPlugins }}
{{- $_ := set $hub "args" (append $hub.args "--credential-plugins=/etc/jobferry/credential-plugins.yaml") }}
{{- $_ := merge $hub (include "jobferry.credentialPlugins" . | fromYaml) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "jobferry.metadata" "hub" | nindent 2 }}
data:
  credential-plugins.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
{{- range .Values.hub.kinds }}
{{- $_ := set $hub "args" (append $hub.args (print "--kind=" .)) }}
{{- end }}
{{- with .Values.hub.customKinds }}
{{- $_ := set $hub "args" (append $hub.args "--kind-file=/etc/jobferry-kinds/kinds.yaml") }}
{{- $_ := merge $hub (dict "annotations" (dict "checksum/custom-kinds" (toYaml . | sha256sum))) }}
{{- $_ := set $hub "volumes" (append ($hub.volumes | default list) (dict "name" "custom-kinds" "configMap" (dict "name" "jobferry-custom-kinds"))) }}
{{- $_ := set $hub "mounts" (append ($hub.mounts | default list) (dict "name" "custom-kinds" "mountPath" "/etc/jobferry-kinds" "readOnly" true)) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "jobferry.metadata" "custom-kinds" | nindent 2 }}
data:
  kinds.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
{{- if include "jobferry.servesViews" . }}
{{- $_ := set $hub "args" (append $hub.args (printf "--views-listen=:%v" .Values.hub.views.port)) }}
{{- $_ := set $hub "ports" (list (dict "name" "views" "containerPort" .Values.hub.views.port)) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "jobferry.metadata" "views" | nindent 2 }}
spec:
  selector:
    {{- include "jobferry.labels" "hub" | nindent 4 }}
  ports:
    # The hub registers the port that it listens on.
    - port: {{ .Values.hub.views.port }}
      targetPort: views
{{- end }}
---
{{ include "jobferry.deployment" $hub }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "jobferry.metadata" "hub" | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "jobferry.labels" "hub" | nindent 6 }}
{{- end }}

{{- define "jobferry.credentialPlugins" -}}
# The hub reads the file only when it starts.
annotations:
  checksum/credential-plugins: {{ toYaml . | sha256sum | quote }}
env:
  - {name: HOME, value: /home/jobferry}
volumes:
  - {name: credential-plugins, configMap: {name: jobferry-hub}}
  # Plugins cache their tokens.
  - {name: home, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
mounts:
  - {name: credential-plugins, mountPath: /etc/jobferry, readOnly: true}
  - {name: home, mountPath: /home/jobferry}
  - {name: tmp, mountPath: /tmp}
{{- end }}
