kind: Simulation
apiVersion: example.com/v1
plural: simulations
managedBy: spec.managedBy
suspend: spec.suspend
podSets:
  - template: spec.coordinator
  - each: spec.solvers.*
    template: template
    count:
      - field: replicas
strip: [spec.ttlSecondsAfterFinished]
stopped: {status.phase: Suspended}
succeeded: {status.phase: Succeeded}
failed: {status.phase: Failed}
