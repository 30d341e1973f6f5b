{{/* Helm never upgrades what is in a chart's crds/ folder, so these are templates. */}}
{{- if and .Values.hub.enabled .Values.hub.installCRDs }}
{{ include "jobferry.crd" (.Files.Get "files/crds/workerclusters.yaml") }}
{{ include "jobferry.crd" (.Files.Get "files/crds/queues.yaml") }}
{{ include "jobferry.crd" (.Files.Get "files/crds/placementrecords.yaml") }}
{{- end }}
{{- if and .Values.agent.enabled .Values.agent.installCRDs }}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "nodereadinessrules.readiness.node.x-k8s.io" }}
{{- /* The Node Readiness Controller's CRD, which lacks this field, is left as it is. */}}
{{- if or (not $found) (contains "maxTaintedNodes" (toJson $found.spec)) }}
{{ include "jobferry.crd" (.Files.Get "files/crds/nodereadinessrules.yaml") }}
{{- end }}
{{- end }}
