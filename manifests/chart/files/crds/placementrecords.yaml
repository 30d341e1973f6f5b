# Made by `make manifests`. Do not edit.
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
