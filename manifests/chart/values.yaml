# docs/install.md explains each value.

image:
  # No image is published: build one, and name it here.
  repository: jobferry
  # Empty means the chart's appVersion. It may end in @sha256:DIGEST.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The API server's own address, for a cluster whose Services need the network plugin.
apiServer:
  host: ""
  port: 6443

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

hub:
  enabled: true
  installCRDs: true
  # The values of spec.managedBy to claim.
  managedBy: [jobferry.io/dispatcher]
  # Built-in kinds to dispatch beside Jobs, such as [jobset, rayjob]. See docs/workload-kinds.md.
  kinds: []
  # Descriptions of kinds of your own.
  customKinds: []
  # A kubeconfig with `exec` users. It is stored in a ConfigMap, so it must hold no secret.
  credentialPlugins: {}
  # Lets the hub read the Secrets of all namespaces, for workers with copySecrets.
  copySecrets: false
  # The aggregated API behind `jobferry logs` and `jobferry why`. The API server must reach the pods on this port.
  views:
    enabled: true
    port: 8443
  replicas: 2
  hostNetwork: false
  port: 8080
  # Memory grows with the fleet, so no limit suits all.
  resources:
    requests:
      cpu: 100m
      memory: 128Mi
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  env: []
  initContainers: []
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []

agent:
  enabled: false
  installCRDs: true
  # On the host's network, each replica needs a node of its own.
  replicas: 1
  # A rule may hold every node until the network plugin runs, so the agent cannot wait for that.
  hostNetwork: true
  port: 9446
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    # The first match counts, so the agent does leave a dead node.
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 60
    # Rules choose their own keys, and a toleration cannot name a prefix.
    - operator: Exists
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  env: []
  initContainers: []
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []

# Sets spec.managedBy on new Jobs in namespaces labelled jobferry.io/dispatch=true.
admissionPolicy:
  enabled: false
  # Empty means the newest that the cluster serves.
  version: ""

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: false
  prometheusRule: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For all three, such as those that your Prometheus selects by.
  labels: {}
