{{- if .Values.agent.enabled }}
{{ include "jobferry.deployment" (dict "root" . "name" "agent" "server" .Values.agent) }}
{{- end }}
