# The account under which a hub acts on a worker, and its bounds. `jobferry join` makes the same for one hub.
apiVersion: v1
kind: Namespace
metadata:
  name: jobferry-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobferry-worker
  namespace: jobferry-system
---
# Kubernetes fills in the token. Deleting this Secret revokes it.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: jobferry-worker-token
  namespace: jobferry-system
  annotations:
    kubernetes.io/service-account.name: jobferry-worker
---
# RBAC cannot say "only its own objects" or "only open namespaces". Without this policy, the rights below
# would reach into kube-system.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobferry-worker
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: ["*"]
        resources: [jobs, jobs/status]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [namespaces]
        operations: [CREATE, UPDATE]
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [pods]
        operations: [DELETE]
  matchConditions:
    - name: the-hub
      expression: request.userInfo.username == 'system:serviceaccount:jobferry-system:jobferry-worker'
  variables:
    # The UID of the hub's kube-system namespace. If it is empty, all hubs count as one.
    - name: hub
      expression: "''"
    - name: isNamespace
      expression: request.resource.resource == 'namespaces'
    - name: space
      expression: "variables.isNamespace ? object.metadata.name : request.namespace"
    - name: labels
      expression: "object == null ? {} : object.metadata.?labels.orValue({})"
    - name: oldLabels
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: spaceLabels
      expression: namespaceObject.metadata.labels
  validations:
    - message: the hub may change only objects that it made
      expression: >-
        (object == null ? [] : [variables.labels]).all(labels, 'jobferry.io/owner' in labels && variables.hub in ['', labels['jobferry.io/owner']]) &&
        (oldObject == null ? [] : [variables.oldLabels]).all(labels, 'jobferry.io/owner' in labels && variables.hub in ['', labels['jobferry.io/owner']])
      reason: Forbidden
    - message: the hub may not use the system's namespaces
      expression: "!variables.space.startsWith('kube-') && variables.space != 'jobferry-system'"
      reason: Forbidden
    - message: the namespace is not open to the hub
      expression: >-
        variables.isNamespace || request.operation != 'CREATE' ||
        ('jobferry.io/accept-jobs' in variables.spaceLabels ? variables.spaceLabels['jobferry.io/accept-jobs'] == 'true' :
        'jobferry.io/owner' in variables.spaceLabels && variables.hub in ['', variables.spaceLabels['jobferry.io/owner']])
      reason: Forbidden
    - message: only the worker's operator opens and closes namespaces
      expression: >-
        !variables.isNamespace ||
        variables.labels[?'jobferry.io/accept-jobs'] == variables.oldLabels[?'jobferry.io/accept-jobs']
      reason: Forbidden
    - message: >-
        only the worker's operator can make a namespace privileged, by creating it and opening it with jobferry join --namespace
      expression: >-
        !variables.isNamespace ||
        variables.labels[?'pod-security.kubernetes.io/enforce'].orValue('none') in
        ['baseline', 'restricted', variables.oldLabels[?'pod-security.kubernetes.io/enforce'].orValue('')]
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobferry-worker
spec:
  policyName: jobferry-worker
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-worker
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  # To give a moved Job its progress.
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # `delete` is for pods whose mirror was deleted without them.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  # To know what admission will add to a pod, or refuse.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobferry-worker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobferry-worker
subjects:
  - kind: ServiceAccount
    name: jobferry-worker
    namespace: jobferry-system
