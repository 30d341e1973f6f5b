kind: RayJob
apiVersion: ray.io/v1
plural: rayjobs
managedBy: spec.managedBy
claim: kueue.x-k8s.io/multikueue
suspend: spec.suspend
record: PlacementRecord
podSets:
  - template: spec.submitterPodTemplate
    when: {spec.submissionMode: [K8sJobMode, null]}
    default:
      spec:
        restartPolicy: Never
        containers:
          - name: ray-job-submitter
            image: $spec.rayClusterSpec.headGroupSpec.template.spec.containers.0.image
            resources:
              requests: {cpu: 500m, memory: 200Mi}
              limits: {cpu: "1", memory: 1Gi}
  - template: spec.rayClusterSpec.headGroupSpec.template
  - each: spec.rayClusterSpec.workerGroupSpecs.*
    template: template
    when: {suspend: [false, null]}
    count:
      - {field: replicas, atLeast: minReplicas, atMost: maxReplicas}
      - field: numOfHosts
secrets:
  - spec.rayClusterSpec.authOptions.secretName
  - spec.rayClusterSpec.gcsFaultToleranceOptions.*.valueFrom.secretKeyRef.name
# A deletion strategy can delete the RayJob itself. Its ttlSecondsAfterFinished is about its cluster, and stays.
strip: [spec.rayClusterSpec.managedBy, spec.deletionStrategy]
requires:
  - that: {spec.shutdownAfterJobFinishes: true}
    because: KubeRay suspends a RayJob only if its spec.shutdownAfterJobFinishes is true
  - that: {spec.clusterSelector: null}
    because: with spec.clusterSelector it needs a RayCluster that is on one cluster only
  - that: {spec.submissionMode: [K8sJobMode, HTTPMode, SidecarMode, null]}
    because: KubeRay does not suspend a RayJob that waits in InteractiveMode
stopped: {status.jobDeploymentStatus: Suspended}
succeeded: {status.jobDeploymentStatus: Complete, status.jobStatus: SUCCEEDED}
failed: {status.jobDeploymentStatus: [Failed, ValidationFailed, Complete]}
