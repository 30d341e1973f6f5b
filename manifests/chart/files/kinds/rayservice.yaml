kind: RayService
apiVersion: ray.io/v1
plural: rayservices
managedBy: spec.managedBy
claim: kueue.x-k8s.io/multikueue
suspend: spec.suspend
record: Conditions
podSets:
  - template: spec.rayClusterConfig.headGroupSpec.template
  - each: spec.rayClusterConfig.workerGroupSpecs.*
    template: template
    when: {suspend: [false, null]}
    count:
      - {field: replicas, atLeast: minReplicas, atMost: maxReplicas}
      - field: numOfHosts
secrets:
  - spec.rayClusterConfig.authOptions.secretName
  - spec.rayClusterConfig.gcsFaultToleranceOptions.*.valueFrom.secretKeyRef.name
strip: [spec.rayClusterConfig.managedBy]
stopped: {condition: Suspended}
