# GPU nodes that only GPU pods may use, and that go five minutes after their last pod.
#   joiner plan -f examples/gpu.yaml
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: gpu
spec:
  imageFamily: Ubuntu
  osDiskSizeGB: 256 # room for large images
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  limits:
    nvidia.com/gpu: 8
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 5m
  template:
    spec:
      nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: gpu}
      taints:
        - {key: nvidia.com/gpu, effect: NoSchedule}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        # Without quotes, kubectl reads this letter as false.
        - {key: karpenter.azure.com/sku-family, operator: In, values: ["N"]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  replicas: 2
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
    spec:
      nodeSelector:
        karpenter.azure.com/sku-gpu-name: T4
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: model
          image: mcr.microsoft.com/oss/kubernetes/pause:3.6
          resources:
            requests: {cpu: 2, memory: 12Gi}
            limits: {nvidia.com/gpu: 1}
