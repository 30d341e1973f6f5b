# A small kind, to show how one is added. No operator for it comes with jobferry.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: simulations.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Simulation, plural: simulations}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                managedBy: {type: string}
                suspend: {type: boolean}
                ttlSecondsAfterFinished: {type: integer}
                coordinator: {type: object, x-kubernetes-preserve-unknown-fields: true}
                solvers:
                  type: array
                  items:
                    type: object
                    properties:
                      replicas: {type: integer}
                      template: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                phase: {type: string, enum: [Running, Suspended, Succeeded, Failed]}
                message: {type: string}
