# Made by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workerclusters.jobferry.io
spec:
  group: jobferry.io
  names:
    kind: WorkerCluster
    plural: workerclusters
    singular: workercluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.heldNodes
      name: Held
      type: integer
    - jsonPath: .status.jobs
      name: Jobs
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cluster that runs Jobs for this hub.
        properties:
          spec:
            description: How to reach the worker, and how to treat it.
            properties:
              autoscaledPools:
                description: Nodes that the worker's autoscaler adds when pods need them.
                items:
                  properties:
                    allocatable:
                      additionalProperties:
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                        x-kubernetes-int-or-string: true
                      description: What one new node has free for Jobs. Without pods, it takes 110.
                      maxProperties: 32
                      type: object
                      x-kubernetes-validations:
                      - message: >-
                          name each resource as a container does, such as cpu, memory, pods or
                          nvidia.com/gpu
                        rule: >-
                          self.all(name, name in ['cpu', 'memory', 'pods', 'ephemeral-storage'] ||
                          name.startsWith('hugepages-') || (name.contains('/') && !name.startsWith('requests.')
                          && !name.startsWith('limits.') && !name.startsWith('count/')))
                    labels:
                      additionalProperties:
                        type: string
                      description: The labels of its nodes. A node that has them all counts towards maxNodes.
                      minProperties: 1
                      type: object
                    maxNodes:
                      description: The most nodes that it can have.
                      format: int32
                      maximum: 5000.0
                      minimum: 0.0
                      type: integer
                    name:
                      description: Tells the worker's pools apart.
                      maxLength: 63
                      minLength: 1
                      type: string
                    taints:
                      description: The taints that stay on its nodes.
                      items:
                        properties:
                          effect:
                            enum:
                            - NoSchedule
                            - NoExecute
                            - PreferNoSchedule
                            type: string
                          key:
                            type: string
                          value:
                            default: ""
                            type: string
                        required:
                        - effect
                        - key
                        type: object
                      type: array
                  required:
                  - allocatable
                  - labels
                  - maxNodes
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              copySecrets:
                default: false
                description: >-
                  Copy the Secrets that a Job refers to from the hub, unless the worker has its
                  own.
                type: boolean
              cordon:
                default: false
                description: Send no new Jobs to the worker.
                type: boolean
              drain:
                default: false
                description: Send no new Jobs to the worker, and move the running ones away.
                type: boolean
              kubeconfigSecretRef:
                description: The Secret in jobferry-system that holds the worker's kubeconfig.
                properties:
                  key:
                    default: kubeconfig
                    description: The key within the Secret.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a key of the Secret
                      rule: self.matches('^[-._a-zA-Z0-9]+$')
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of a Secret in jobferry-system, without a namespace
                      rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                required:
                - name
                type: object
              lostAfter:
                default: 15m
                description: >-
                  How long the worker may be silent before Jobs that allow overlap restart
                  elsewhere.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 90s, 15m or 1h30m
                  rule: >-
                    self != '' &&
                    self.matches('^(([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?|[0-9]+[.][0-9]{1,9}[hms])$') && duration(self) >= duration('1s')
              outOfService:
                default: false
                description: >-
                  Declare that nothing runs on the worker any more. All its Jobs restart
                  elsewhere at once.
                type: boolean
              preference:
                default: 0
                description: Of the workers on which a Job fits, the one with the highest number gets it.
                format: int32
                type: integer
              startTimeout:
                default: 10m
                description: How long a Job may go without a pod on a node before it moves.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 90s, 15m or 1h30m
                  rule: >-
                    self != '' &&
                    self.matches('^(([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?|[0-9]+[.][0-9]{1,9}[hms])$') && duration(self) >= duration('1s')
            required:
            - kubeconfigSecretRef
            type: object
          status:
            description: What the hub knows of the worker.
            nullable: true
            properties:
              clusterUid:
                description: >-
                  The UID of the worker's kube-system namespace. A kubeconfig for another cluster
                  is refused.
                nullable: true
                type: string
              conditions:
                default: []
                description: "Holds Ready: whether the hub can use the worker, and if not, why."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              credentialExpires:
                description: When the token or certificate in the worker's Secret expires, if it does.
                nullable: true
                type: string
              heldNodes:
                description: The number of nodes that a readiness taint holds back.
                format: int64
                nullable: true
                type: integer
              jobs:
                description: The number of unfinished Jobs placed on the worker.
                format: int64
                nullable: true
                type: integer
              kubeconfigDigest:
                description: Changes when the worker has accepted a new kubeconfig.
                nullable: true
                type: string
              nodes:
                description: The number of nodes on the worker.
                format: int64
                nullable: true
                type: integer
              server:
                description: >-
                  The address at which the worker last answered. Only silence there counts
                  towards lostAfter.
                nullable: true
                type: string
              silentSince:
                description: When the worker went silent.
                nullable: true
                type: string
              version:
                description: The worker's Kubernetes version.
                nullable: true
                type: string
              waitingFor:
                description: The first Jobs that a drain or a deletion waits for.
                items:
                  properties:
                    job:
                      description: The Job's namespace and name.
                      type: string
                    reason:
                      description: Why it is still on the worker.
                      type: string
                  required:
                  - job
                  - reason
                  type: object
                nullable: true
                type: array
            type: object
        required:
        - spec
        title: WorkerCluster
        type: object
        x-kubernetes-validations:
        - message: the name is used as a label value, so it must have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.jobferry.io
spec:
  group: jobferry.io
  names:
    kind: Queue
    plural: queues
    singular: queue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.summary
      name: Use
      type: string
    - jsonPath: .status.running
      name: Running
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.namespaces
      name: Namespaces
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Overlap")].status
      name: Overlap
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Overlap")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A share of the whole fleet for the Jobs of some namespaces.
        properties:
          spec:
            description: Whose Jobs the Queue holds, and how much of the fleet they get.
            properties:
              clusterSelector:
                description: The workers that its Jobs may use, by the labels of their WorkerClusters.
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values, for In and NotIn.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              guaranteed:
                additionalProperties:
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: What the Queue can take back from Jobs that borrow it.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: >-
                    name each resource as a container does, such as cpu, memory, pods or
                    nvidia.com/gpu
                  rule: >-
                    self.all(name, name in ['cpu', 'memory', 'pods', 'ephemeral-storage'] ||
                    name.startsWith('hugepages-') || (name.contains('/') && !name.startsWith('requests.')
                    && !name.startsWith('limits.') && !name.startsWith('count/')))
              limit:
                additionalProperties:
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: What its Jobs may request together, at most.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: >-
                    name each resource as a container does, such as cpu, memory, pods or
                    nvidia.com/gpu
                  rule: >-
                    self.all(name, name in ['cpu', 'memory', 'pods', 'ephemeral-storage'] ||
                    name.startsWith('hugepages-') || (name.contains('/') && !name.startsWith('requests.')
                    && !name.startsWith('limits.') && !name.startsWith('count/')))
              namespaceSelector:
                description: >-
                  The hub namespaces whose Jobs count. Of two Queues that select one, the first
                  by name gets it.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values, for In and NotIn.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              weight:
                default: 1
                description: Its part of idle room, relative to other Queues. A namespace in no Queue has 1.
                format: int32
                maximum: 1000000.0
                minimum: 1.0
                type: integer
            required:
            - namespaceSelector
            type: object
          status:
            description: What the Queue's Jobs use.
            nullable: true
            properties:
              conditions:
                default: []
                description: "Holds Overlap: whether another Queue selects one of the same namespaces."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              namespaces:
                default: 0
                description: The number of namespaces that belong to it.
                format: int64
                type: integer
              running:
                default: 0
                description: The number of unfinished Jobs on workers.
                format: int64
                type: integer
              summary:
                default: ""
                description: The same in one line, each with its limit.
                type: string
              used:
                additionalProperties:
                  type: string
                default: {}
                description: What its Jobs on workers request.
                type: object
              waiting:
                default: 0
                description: The number of Jobs that wait for a worker. Suspended Jobs do not count.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: Queue
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: placementrecords.jobferry.io
spec:
  group: jobferry.io
  names:
    kind: PlacementRecord
    plural: placementrecords
    singular: placementrecord
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kind
      name: Kind
      type: string
    - jsonPath: .spec.name
      name: Workload
      type: string
    - jsonPath: .spec.conditions[?(@.type=="jobferry.io/Dispatched")].reason
      name: State
      type: string
    - jsonPath: .spec.conditions[?(@.type=="jobferry.io/Dispatched")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: jobferry's conditions for a workload whose own status cannot hold them.
        properties:
          spec:
            description: Only jobferry may write it. Its name is the UID of the workload, which owns it.
            properties:
              conditions:
                description: >-
                  The conditions jobferry.io/Dispatched and jobferry.io/Placement, as a Job has
                  them.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              kind:
                description: The workload's kind.
                type: string
              name:
                description: The workload's name.
                type: string
            required:
            - conditions
            - kind
            - name
            type: object
        required:
        - spec
        title: PlacementRecord
        type: object
    served: true
    storage: true
