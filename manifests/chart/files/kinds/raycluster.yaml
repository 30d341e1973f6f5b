kind: RayCluster
apiVersion: ray.io/v1
plural: rayclusters
managedBy: spec.managedBy
claim: kueue.x-k8s.io/multikueue
suspend: spec.suspend
record: Conditions
podSets:
  - template: spec.headGroupSpec.template
  - each: spec.workerGroupSpecs.*
    template: template
    when: {suspend: [false, null]}
    count:
      - {field: replicas, atLeast: minReplicas, atMost: maxReplicas}
      - field: numOfHosts
secrets:
  - spec.authOptions.secretName
  - spec.gcsFaultToleranceOptions.*.valueFrom.secretKeyRef.name
stopped: {condition: RayClusterSuspended}
