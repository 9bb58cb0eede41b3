apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: any}
spec:
  template:
    spec:
      requirements:
        - {key: karpenter.azure.com/sku-family, operator: In, values: [D, N]}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: kata-vm-isolation}
handler: kata
scheduling:
  nodeSelector: {kubernetes.azure.com/kata-vm-isolation: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: model}
spec:
  replicas: 1
  template:
    spec:
      containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: jail}
spec:
  replicas: 1
  template:
    spec:
      runtimeClassName: kata-vm-isolation
      containers: [{name: main, resources: {}}]
