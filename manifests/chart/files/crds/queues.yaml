# Made by `make manifests`. Do not edit.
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
