{{- if .Values.admissionPolicy.enabled }}
{{- $version := .Values.admissionPolicy.version }}
{{- range list "v1" "v1beta1" "v1alpha1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $version = $version | default . }}
{{- end }}
{{- end }}
{{- if not $version }}
{{- fail "this cluster serves no MutatingAdmissionPolicy: before Kubernetes 1.36 it needs the API server flags in docs/install.md. Without a cluster, set admissionPolicy.version" }}
{{- end }}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "jobferry.clusterMetadata" "dispatch" | nindent 2 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      # managedBy cannot be changed later.
      - operations: [CREATE]
        apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
    namespaceSelector:
      matchLabels:
        jobferry.io/dispatch: "true"
  matchConditions:
    - name: names-no-controller
      expression: "!has(object.spec.managedBy)"
    # The cluster may be another hub's worker.
    - name: is-no-mirror
      expression: "!has(object.metadata.labels) || !('jobferry.io/job-uid' in object.metadata.labels)"
    # An operator that makes a Job expects its pods on this cluster.
    - name: has-no-controller-but-a-cronjob
      expression: >-
        !has(object.metadata.ownerReferences) || object.metadata.ownerReferences.all(owner,
        !has(owner.controller) || !owner.controller || (owner.apiVersion == 'batch/v1' && owner.kind == 'CronJob'))
    # No worker takes their Jobs.
    - name: is-in-no-system-namespace
      expression: "!request.namespace.startsWith('kube-') && request.namespace != 'jobferry-system'"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/spec/managedBy', value: '{{ first .Values.hub.managedBy }}'}]"
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "jobferry.clusterMetadata" "dispatch" | nindent 2 }}
spec:
  policyName: jobferry-dispatch
{{- end }}
