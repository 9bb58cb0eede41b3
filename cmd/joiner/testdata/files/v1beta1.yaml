apiVersion: karpenter.azure.com/v1alpha2
kind: AKSNodeClass
metadata: {name: jammy}
spec: {imageFamily: Ubuntu2204}
---
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: addons}
spec:
  template:
    spec:
      nodeClassRef: {name: jammy}
      taints: [{key: CriticalAddonsOnly, value: "true", effect: NoSchedule}]
---
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: apps}
spec:
  disruption: {consolidationPolicy: WhenUnderutilized, expireAfter: Never}
  template:
    spec:
      nodeClassRef: {name: jammy}
      requirements:
        - {key: karpenter.azure.com/sku-family, operator: In, values: [E]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 9
  template:
    spec:
      containers: [{name: main, resources: {requests: {cpu: 750m}}}]
