kind: JobSet
apiVersion: jobset.x-k8s.io/v1alpha2
plural: jobsets
managedBy: spec.managedBy
suspend: spec.suspend
record: Conditions
podSets:
  - each: spec.replicatedJobs.*
    template: template.spec.template
    count:
      - field: replicas
      - {field: template.spec.parallelism, atMost: template.spec.completions}
strip: [spec.ttlSecondsAfterFinished]
localData: spec.volumeClaimPolicies.*
stopped: {condition: Suspended}
succeeded: {condition: Completed}
failed: {condition: Failed}
