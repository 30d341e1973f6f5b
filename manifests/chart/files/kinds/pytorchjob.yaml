kind: PyTorchJob
apiVersion: kubeflow.org/v1
plural: pytorchjobs
managedBy: spec.runPolicy.managedBy
claim: kueue.x-k8s.io/multikueue
suspend: spec.runPolicy.suspend
record: Conditions
podSets:
  - each: spec.pytorchReplicaSpecs.*
    template: template
    count:
      - field: replicas
strip: [spec.runPolicy.ttlSecondsAfterFinished]
stopped: {condition: Suspended}
succeeded: {condition: Succeeded}
failed: {condition: Failed}
