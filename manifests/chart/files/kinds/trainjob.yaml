kind: TrainJob
apiVersion: trainer.kubeflow.org/v1alpha1
plural: trainjobs
managedBy: spec.managedBy
claim: kueue.x-k8s.io/multikueue
suspend: spec.suspend
record: Conditions
podSetsFrom: TrainingRuntime
secrets:
  - spec.initializer.*.secretRef.name
  - spec.initializer.*.env.*.valueFrom.secretKeyRef.name
stopped: {condition: Suspended}
succeeded: {condition: Complete}
failed: {condition: Failed}
