{{/*
The Deployment of a server. Takes a dict: `root`, the `name` of the server, its values as `server`,
and what it adds to those: `args`, `env`, `annotations`, `ports`, `volumes` and `mounts`.
*/}}
{{- define "jobferry.deployment" -}}
{{- $labels := include "jobferry.labels" .name | fromYaml }}
{{- $initContainers := list }}
{{- range .server.initContainers }}
{{- $initContainers = append $initContainers (mergeOverwrite (include "jobferry.restricted" . | fromYaml) .) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "jobferry.metadata" .name | nindent 2 }}
spec:
  replicas: {{ .server.replicas }}
  selector:
    matchLabels:
      {{- toYaml $labels | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if .server.hostNetwork }}
      # The old pod goes first: on a cluster of one node, the new one needs its port.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  template:
    metadata:
      labels:
        {{- merge dict $labels (.server.podLabels | default dict) | toYaml | nindent 8 }}
      {{- include "jobferry.optional" (list 6 (dict "annotations" (merge dict (.annotations | default dict) (.server.podAnnotations | default dict)))) }}
    spec:
      serviceAccountName: jobferry-{{ .name }}
      {{- include "jobferry.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- toYaml $labels | nindent 14 }}
      {{- include "jobferry.optional" (list 6 (dict "initContainers" $initContainers "volumes" (concat (.volumes | default list) (.server.extraVolumes | default list)))) }}
      containers:
        - name: {{ .name }}
          args:
            {{- concat (list .name (printf "--listen=:%v" .server.port)) (.args | default list) (.server.extraArgs | default list) | toYaml | nindent 12 }}
          {{- include "jobferry.container" . | nindent 10 }}
          {{- include "jobferry.optional" (list 10 (dict "volumeMounts" (concat (.mounts | default list) (.server.extraVolumeMounts | default list)))) }}
          ports:
            - name: http
              containerPort: {{ .server.port }}
            {{- with .ports }}{{ toYaml . | nindent 12 }}{{ end }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          # /healthz does not wait for the caches, so a slow start is never cut short.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
{{- end }}
