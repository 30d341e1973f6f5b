{{- if ne .Release.Namespace "jobferry-system" }}
{{- fail (printf "jobferry runs only in the namespace jobferry-system, not in %s: pass --namespace jobferry-system" .Release.Namespace) }}
{{- end }}
{{- if not (or .Values.hub.enabled .Values.agent.enabled) }}
{{- fail "there is nothing to install: set hub.enabled or agent.enabled" }}
{{- end }}
{{- if and .Values.admissionPolicy.enabled (not .Values.hub.enabled) }}
{{- fail "admissionPolicy.enabled needs hub.enabled: nothing would run the Jobs that it marks" }}
{{- end }}
{{- if and (include "jobferry.servesViews" .) (eq (int .Values.hub.port) (int .Values.hub.views.port)) }}
{{- fail "hub.port and hub.views.port must differ" }}
{{- end }}
