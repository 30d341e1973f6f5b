apiVersion: example.com/v1
kind: Simulation
metadata:
  name: storm
spec:
  managedBy: jobferry.io/dispatcher
  ttlSecondsAfterFinished: 3600
  coordinator:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 1}}}
  solvers:
    - replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 2}}}
