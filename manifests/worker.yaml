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
        resources: [pods, configmaps, secrets, services, serviceaccounts]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ["*"]
        resources: [rolebindings]
        operations: [CREATE, UPDATE]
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
    - name: owners
      expression: >-
        [object, oldObject].filter(each, each != null).map(each, each.metadata.?labels[?'jobferry.io/owner'].orValue(''))
  validations:
    - message: the hub may change only objects that it made
      reason: Forbidden
      expression: variables.owners.all(owner, owner != '' && variables.hub in ['', string(owner)])
    - message: the hub may not use the system's namespaces
      reason: Forbidden
      expression: >-
        !variables.space.matches('^(kube-|openshift-|jobferry-system$)') &&
        !(variables.isNamespace && 'openshift.io/run-level' in object.metadata.labels)
    - message: the namespace is not open to the hub
      reason: Forbidden
      expression: >-
        variables.isNamespace || request.operation != 'CREATE' ||
        ('jobferry.io/accept-jobs' in namespaceObject.metadata.labels ?
        namespaceObject.metadata.labels['jobferry.io/accept-jobs'] == 'true' :
        'jobferry.io/owner' in namespaceObject.metadata.labels &&
        variables.hub in ['', namespaceObject.metadata.labels['jobferry.io/owner']])
    - message: only the worker's operator opens and closes namespaces
      reason: Forbidden
      expression: >-
        !variables.isNamespace ||
        object.metadata.labels[?'jobferry.io/accept-jobs'].orValue('none') ==
        (oldObject == null ? 'none' : oldObject.metadata.labels[?'jobferry.io/accept-jobs'].orValue('none'))
    - message: only the worker's operator can make a namespace privileged
      reason: Forbidden
      expression: >-
        !variables.isNamespace ||
        object.metadata.labels[?'pod-security.kubernetes.io/enforce'].orValue('') in ['baseline', 'restricted'] ||
        oldObject != null && oldObject.metadata.labels[?'pod-security.kubernetes.io/enforce'].orValue('') == 'privileged'
    - message: the hub may make only headless Services
      reason: Forbidden
      expression: >-
        request.resource.resource != 'services' || object == null ||
        object.spec.?clusterIP.orValue('') == 'None' && !has(object.spec.externalIPs)
    - message: the hub may bind only its own role, and only to itself
      reason: Forbidden
      expression: >-
        request.resource.resource != 'rolebindings' ||
        object.roleRef.kind == 'ClusterRole' && object.roleRef.name == 'jobferry-worker-namespaces' &&
        object.subjects.all(subject, subject.kind == 'User' && subject.name == request.userInfo.username)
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
  # To tell a Job's owner of a failed mount or a refused pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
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
  # For what Jobs refer to.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  # To take the role below in an open namespace.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [jobferry-worker-namespaces]
    verbs: [bind]
---
# In a namespace where it can run pods, these give the hub nothing new. It asks only for the Secrets' metadata.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-worker-namespaces
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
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
