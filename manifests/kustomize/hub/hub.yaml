# Made by `make manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: jobferry-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
  namespace: jobferry-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # `get` and `patch` are for folding repeats into one Event.
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  - apiGroups: [jobferry.io]
    resources: [workerclusters]
    verbs: [list, watch, patch]
  - apiGroups: [jobferry.io]
    resources: [queues]
    verbs: [list, watch]
  - apiGroups: [jobferry.io]
    resources: [workerclusters/status, queues/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  # To copy those that Jobs refer to. One in kube-system names the API server's front proxy.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch]
  # They say whether the feature gate JobManagedBy is on. Without this, the hub starts unchecked.
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
# For workers with copySecrets. Bind it in the namespaces whose Secrets may leave the hub, or in all.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-hub-secrets
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobferry-hub
subjects:
  - kind: ServiceAccount
    name: jobferry-hub
    namespace: jobferry-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
  namespace: jobferry-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
  namespace: jobferry-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jobferry-hub
subjects:
  - kind: ServiceAccount
    name: jobferry-hub
    namespace: jobferry-system
---
# The hub makes the APIService, with this role as its owner, so that an uninstall removes it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-views
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: views
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.views.jobferry.io]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [jobferry-views]
    verbs: [get]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# For users. The built-in roles view, edit and admin include it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-views-reader
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: views-reader
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [views.jobferry.io]
    resources: [jobs/log, jobs/why]
    verbs: [get]
  - apiGroups: [views.jobferry.io]
    resources: [workers]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobferry-views
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: views
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobferry-views
subjects:
  - kind: ServiceAccount
    name: jobferry-hub
    namespace: jobferry-system
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
  namespace: jobferry-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: jobferry
      app.kubernetes.io/component: hub
---
apiVersion: v1
kind: Service
metadata:
  name: jobferry-views
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: views
  namespace: jobferry-system
spec:
  selector:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
  ports:
    # The hub registers the port that it listens on.
    - port: 8443
      targetPort: views
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobferry-hub
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: hub
  namespace: jobferry-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: hub
      app.kubernetes.io/name: jobferry
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/component: hub
        app.kubernetes.io/name: jobferry
    spec:
      serviceAccountName: jobferry-hub
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: hub
              app.kubernetes.io/name: jobferry
      containers:
        - name: hub
          args:
            - hub
            - --listen=:8080
            - --managed-by=jobferry.io/dispatcher
            - --views-listen=:8443
          image: jobferry:0.4.0
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          ports:
            - name: http
              containerPort: 8080
            - containerPort: 8443
              name: views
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
