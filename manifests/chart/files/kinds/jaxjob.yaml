kind: JAXJob
apiVersion: kubeflow.org/v1
plural: jaxjobs
managedBy: spec.runPolicy.managedBy
claim: kueue.x-k8s.io/multikueue
suspend: spec.runPolicy.suspend
record: Conditions
podSets:
  - each: spec.jaxReplicaSpecs.*
    template: template
    count:
      - field: replicas
strip: [spec.runPolicy.ttlSecondsAfterFinished]
stopped: {condition: Suspended}
succeeded: {condition: Succeeded}
failed: {condition: Failed}
