# Made by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereadinessrules.readiness.node.x-k8s.io
spec:
  group: readiness.node.x-k8s.io
  names:
    kind: NodeReadinessRule
    plural: nodereadinessrules
    shortNames:
    - nrr
    singular: nodereadinessrule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.enforcementMode
      name: Mode
      type: string
    - jsonPath: .spec.taint.key
      name: Taint
      type: string
    - jsonPath: .spec.taint.effect
      name: Effect
      type: string
    - jsonPath: .spec.dryRun
      name: DryRun
      type: boolean
    - jsonPath: .status.matchedNodes
      name: Nodes
      type: integer
    - jsonPath: .status.unreadyNodes
      name: Unready
      type: integer
    - jsonPath: .status.heldNodes
      name: Held
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps a taint on nodes until their conditions are met.
        properties:
          spec:
            description: A taint, the nodes that it is for, and the conditions that release them.
            properties:
              conditionPolicy:
                description: Whether all conditions must be met, which is the default, or any one.
                enum:
                - allOf
                - anyOf
                - null
                nullable: true
                type: string
              conditions:
                description: >-
                  The node conditions that the rule asks for. Only their maxHeartbeatAge can be
                  changed.
                items:
                  properties:
                    defaultStatus:
                      description: The status of a node that lacks the condition. Without it, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      - null
                      nullable: true
                      type: string
                    maxHeartbeatAge:
                      description: A condition whose lastHeartbeatTime is older than this, or missing, is not met.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration of at least 1s, such as 90s, 15m or 1h30m
                        rule: >-
                          self != '' &&
                          self.matches('^(([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?|[0-9]+[.][0-9]{1,9}[hms])$') && duration(self) >= duration('1s')
                    requiredStatus:
                      description: The status that meets the requirement.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The node condition's type.
                      maxLength: 316
                      minLength: 1
                      type: string
                  required:
                  - requiredStatus
                  - type
                  type: object
                  x-kubernetes-validations:
                  - message: conditions is immutable, but for maxHeartbeatAge
                    rule: >-
                      self.requiredStatus == oldSelf.requiredStatus && has(self.defaultStatus) ==
                      has(oldSelf.defaultStatus) && (!has(self.defaultStatus) || self.defaultStatus ==
                      oldSelf.defaultStatus)
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: conditions is immutable, but for maxHeartbeatAge
                  rule: size(self) == size(oldSelf) && self.all(c, oldSelf.exists(o, o.type == c.type))
              dryRun:
                description: Change no node, and only show in the status what would happen.
                nullable: true
                type: boolean
              enforcementMode:
                description: >-
                  continuous puts the taint back whenever a condition fails. bootstrap-only
                  releases a node once.
                enum:
                - bootstrap-only
                - continuous
                type: string
                x-kubernetes-validations:
                - message: enforcementMode is immutable
                  rule: self == oldSelf
              maxTaintedNodes:
                description: The rule taints no further node while this many have its NoExecute taint.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              nodeSelector:
                description: The nodes that the rule is for. An empty selector means all.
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
                x-kubernetes-validations:
                - message: nodeSelector is immutable
                  rule: self == oldSelf
              taint:
                description: The taint that holds a node back.
                properties:
                  effect:
                    description: NoExecute also evicts the pods that run on the node.
                    enum:
                    - NoSchedule
                    - PreferNoSchedule
                    - NoExecute
                    type: string
                  key:
                    description: >-
                      Starts with readiness.k8s.io/, or with the Cluster Autoscaler's prefix for
                      startup taints.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must start with readiness.k8s.io/ or
                        startup-taint.cluster-autoscaler.kubernetes.io/
                      rule: >-
                        self.startsWith('readiness.k8s.io/') ||
                        self.startsWith('startup-taint.cluster-autoscaler.kubernetes.io/')
                    - message: >-
                        the part after the slash must be 1 to 63 letters, digits, '-', '_' or '.', with
                        a letter or digit at each end
                      rule: self.matches('^[^/]*/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                  timeAdded:
                    description: Accepted as in a node's taint, and not used.
                    nullable: true
                    type: string
                  value:
                    description: The value of a taint that the agent adds.
                    maxLength: 63
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be letters, digits, '-', '_' or '.', with a letter or digit at each end
                      rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                required:
                - effect
                - key
                type: object
                x-kubernetes-validations:
                - message: taint is immutable
                  rule: >-
                    self.key == oldSelf.key && self.effect == oldSelf.effect &&
                    (!has(oldSelf.value) || (has(self.value) && self.value == oldSelf.value))
            required:
            - conditions
            - enforcementMode
            - nodeSelector
            - taint
            type: object
            x-kubernetes-validations:
            - message: conditionPolicy is immutable
              rule: >-
                (has(self.conditionPolicy) && self.conditionPolicy == 'anyOf') ==
                (has(oldSelf.conditionPolicy) && oldSelf.conditionPolicy == 'anyOf')
            - message: anyOf needs enforcementMode continuous
              optionalOldSelf: true
              rule: >-
                oldSelf.hasValue() || self.enforcementMode == 'continuous' ||
                !has(self.conditionPolicy) || self.conditionPolicy == 'allOf'
            - message: >-
                defaultStatus needs enforcementMode continuous, or a node would pass for good
                before any report
              optionalOldSelf: true
              rule: >-
                oldSelf.hasValue() || self.enforcementMode == 'continuous' ||
                self.conditions.all(c, !has(c.defaultStatus))
            - message: maxTaintedNodes needs a taint with the effect NoExecute
              rule: "!has(self.maxTaintedNodes) || self.taint.effect == 'NoExecute'"
          status:
            description: What the agent found. Its size does not depend on the number of nodes.
            nullable: true
            properties:
              appliedNodes:
                description: Left by the Node Readiness Controller. The agent clears it.
                items:
                  type: string
                nullable: true
                type: array
              dryRunResults:
                description: What the rule would do, while it has dryRun.
                nullable: true
                properties:
                  affectedNodes:
                    description: The number of nodes that the selector matches.
                    format: int64
                    nullable: true
                    type: integer
                  riskyOperations:
                    description: The number of nodes that lack one of the conditions.
                    format: int64
                    nullable: true
                    type: integer
                  summary:
                    type: string
                  taintsToAdd:
                    format: int64
                    nullable: true
                    type: integer
                  taintsToRemove:
                    format: int64
                    nullable: true
                    type: integer
                required:
                - summary
                type: object
              failedNodes:
                description: The first nodes whose last write failed. It is being retried.
                items:
                  properties:
                    lastEvaluationTime:
                      description: When it first failed in this way.
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    nodeName:
                      type: string
                    reason:
                      nullable: true
                      type: string
                  required:
                  - lastEvaluationTime
                  - nodeName
                  type: object
                nullable: true
                type: array
              heldNodes:
                description: >-
                  The number of unready nodes that have the taint. The rest are spared by
                  maxTaintedNodes or dryRun, or failed.
                format: int64
                nullable: true
                type: integer
              matchedNodes:
                description: The number of nodes that the selector matches.
                format: int64
                nullable: true
                type: integer
              nodeEvaluations:
                description: The first unready nodes, with the conditions that they do not meet.
                items:
                  properties:
                    conditionResults:
                      description: The conditions that are not met.
                      items:
                        properties:
                          currentStatus:
                            description: Unknown also if the condition is missing, or its heartbeat too old.
                            enum:
                            - "True"
                            - "False"
                            - Unknown
                            type: string
                          defaultStatus:
                            enum:
                            - "True"
                            - "False"
                            - Unknown
                            - null
                            nullable: true
                            type: string
                          requiredStatus:
                            enum:
                            - "True"
                            - "False"
                            - Unknown
                            type: string
                          type:
                            type: string
                        required:
                        - currentStatus
                        - requiredStatus
                        - type
                        type: object
                      type: array
                    lastEvaluationTime:
                      description: When this entry last changed.
                      format: date-time
                      type: string
                    nodeName:
                      type: string
                    taintStatus:
                      enum:
                      - Present
                      - Absent
                      type: string
                  required:
                  - conditionResults
                  - lastEvaluationTime
                  - nodeName
                  - taintStatus
                  type: object
                nullable: true
                type: array
              observedGeneration:
                description: The generation of the rule that this status is for.
                format: int64
                nullable: true
                type: integer
              unreadyNodes:
                description: The number of those that do not meet the rule.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: NodeReadinessRule
        type: object
    selectableFields:
    - jsonPath: .spec.enforcementMode
    - jsonPath: .spec.taint.key
    - jsonPath: .spec.dryRun
    served: true
    storage: true
    subresources:
      status: {}
