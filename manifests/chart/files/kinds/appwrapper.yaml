kind: AppWrapper
apiVersion: workload.codeflare.dev/v1beta2
plural: appwrappers
managedBy: spec.managedBy
suspend: spec.suspend
record: Conditions
podSetsFrom: Components
stopped: {status.phase: Suspended}
succeeded: {status.phase: Succeeded}
failed: {status.phase: Failed}
