kind: XGBoostJob
apiVersion: kubeflow.org/v1
plural: xgboostjobs
managedBy: spec.runPolicy.managedBy
claim: kueue.x-k8s.io/multikueue
suspend: spec.runPolicy.suspend
record: Conditions
podSets:
  - each: spec.xgbReplicaSpecs.*
    template: template
    count:
      - field: replicas
strip: [spec.runPolicy.ttlSecondsAfterFinished]
stopped: {condition: Suspended}
succeeded: {condition: Succeeded}
failed: {condition: Failed}
