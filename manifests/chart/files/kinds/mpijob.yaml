kind: MPIJob
apiVersion: kubeflow.org/v2beta1
plural: mpijobs
managedBy: spec.runPolicy.managedBy
claim: kueue.x-k8s.io/multikueue
suspend: spec.runPolicy.suspend
# No `record: Conditions`: its operator lets the roles edit and admin write its status.
podSets:
  - each: spec.mpiReplicaSpecs.*
    template: template
    count:
      - field: replicas
strip: [spec.runPolicy.ttlSecondsAfterFinished]
stopped: {condition: Suspended}
succeeded: {condition: Succeeded}
failed: {condition: Failed}
