# Made by `make manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: jobferry-system
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
  namespace: jobferry-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules]
    verbs: [list, watch, patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobferry-agent
subjects:
  - kind: ServiceAccount
    name: jobferry-agent
    namespace: jobferry-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
  namespace: jobferry-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
  namespace: jobferry-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jobferry-agent
subjects:
  - kind: ServiceAccount
    name: jobferry-agent
    namespace: jobferry-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobferry-agent
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/component: agent
  namespace: jobferry-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/name: jobferry
  strategy:
    type: RollingUpdate
    rollingUpdate:
      # The old pod goes first: on a cluster of one node, the new one needs its port.
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/name: jobferry
    spec:
      serviceAccountName: jobferry-agent
      enableServiceLinks: false
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 60
      - operator: Exists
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
              app.kubernetes.io/component: agent
              app.kubernetes.io/name: jobferry
      containers:
        - name: agent
          args:
            - agent
            - --listen=:9446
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
              cpu: 50m
              memory: 64Mi
          ports:
            - name: http
              containerPort: 9446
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
