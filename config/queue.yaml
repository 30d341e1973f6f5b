# The namespaces labelled team=vision can always get 16 GPUs, and may borrow up to 64.
apiVersion: jobferry.io/v1alpha1
kind: Queue
metadata:
  name: vision
spec:
  namespaceSelector:
    matchLabels:
      team: vision
  guaranteed:
    nvidia.com/gpu: 16
  limit:
    nvidia.com/gpu: 64
    cpu: 1000
  weight: 2
