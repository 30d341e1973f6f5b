# Made by `make manifests`. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: jobferry-dispatch
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: dispatch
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
        expression: "[JSONPatch{op: 'add', path: '/spec/managedBy', value: 'jobferry.io/dispatcher'}]"
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: jobferry-dispatch
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: dispatch
spec:
  policyName: jobferry-dispatch
