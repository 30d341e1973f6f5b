# An ordinary Job. Only managedBy makes it run on a worker.
apiVersion: batch/v1
kind: Job
metadata:
  name: hello
spec:
  managedBy: jobferry.io/dispatcher
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sh, -c, "echo Hello from $HOSTNAME; sleep 2"]
