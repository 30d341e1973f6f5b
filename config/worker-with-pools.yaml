# A rented cluster whose GPU nodes scale from zero. Workers with the default preference of 0 go first.
apiVersion: jobferry.io/v1alpha1
kind: WorkerCluster
metadata:
  name: cloud
  labels:
    region: eu
spec:
  kubeconfigSecretRef:
    name: cloud
  preference: -1
  autoscaledPools:
    - name: gpu
      maxNodes: 10
      allocatable:
        cpu: 46
        memory: 330Gi
        nvidia.com/gpu: 4
      labels:
        pool: gpu
      taints:
        - key: nvidia.com/gpu
          effect: NoSchedule
