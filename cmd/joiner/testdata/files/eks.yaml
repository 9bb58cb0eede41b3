apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: ireland}
spec:
  template:
    spec:
      requirements:
        - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["4", "8"]}
        - {key: karpenter.k8s.aws/instance-hypervisor, operator: In, values: [nitro]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [eu-west-1a, eu-west-1c]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 1
  template:
    spec:
      containers: [{name: main, resources: {requests: {cpu: 250m}}}]
