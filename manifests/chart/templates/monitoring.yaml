{{- with .Values.monitoring }}
{{- if .podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "jobferry.monitoringMetadata" (list $ dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: jobferry
  podMetricsEndpoints:
    - port: http
{{- end }}
{{- if .prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "jobferry.monitoringMetadata" (list $ dict) | nindent 2 }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- /* Grafana's sidecar looks for this label. */}}
  {{- include "jobferry.monitoringMetadata" (list $ (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  jobferry.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}

{{/* Takes a list: the root, and more labels. */}}
{{- define "jobferry.monitoringMetadata" -}}
{{- $labels := merge dict ((first .).Values.monitoring.labels | default dict) (last .) }}
{{- merge (include "jobferry.metadata" "monitoring" | fromYaml) (dict "labels" $labels) | toYaml }}
{{- end }}
