# A small cluster in the form of `kubectl get -o yaml`, written by hand and abridged: one node
# is empty, one is far too large for its pods, and a disruption budget holds the third.
#   joiner plan -f examples/cluster.yaml
apiVersion: v1
kind: List
items:
- apiVersion: karpenter.azure.com/v1beta1
  kind: AKSNodeClass
  metadata: {name: default, resourceVersion: "11"}
  spec: {imageFamily: Ubuntu, osDiskSizeGB: 128}
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: default, resourceVersion: "12"}
  spec:
    disruption:
      budgets: [{nodes: "2"}]
      consolidateAfter: 1m
      consolidationPolicy: WhenEmptyOrUnderutilized
    template:
      spec:
        expireAfter: Never
        nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default}
        requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.azure.com/sku-family, operator: In, values: [D]}
- apiVersion: v1
  kind: Node
  metadata:
    name: aks-default-b9q4z
    creationTimestamp: "2026-06-01T08:00:00Z"
    resourceVersion: "21"
    labels:
      karpenter.azure.com/aksnodeclass: default
      karpenter.azure.com/sku-family: D
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/nodepool: default
      kubernetes.io/arch: amd64
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: Standard_D4s_v5
      topology.kubernetes.io/region: westus2
      topology.kubernetes.io/zone: westus2-1
  status:
    allocatable: {cpu: 3860m, memory: 12517Mi, pods: "250"}
    capacity: {cpu: "4", memory: 15155Mi, pods: "250"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: aks-default-m3n8c
    creationTimestamp: "2026-06-01T08:00:00Z"
    resourceVersion: "22"
    labels:
      karpenter.azure.com/aksnodeclass: default
      karpenter.azure.com/sku-family: D
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/nodepool: default
      kubernetes.io/arch: amd64
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: Standard_D4s_v5
      topology.kubernetes.io/region: westus2
      topology.kubernetes.io/zone: westus2-2
  status:
    allocatable: {cpu: 3860m, memory: 12517Mi, pods: "250"}
    capacity: {cpu: "4", memory: 15155Mi, pods: "250"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: aks-default-x7k2p
    creationTimestamp: "2026-06-01T08:00:00Z"
    resourceVersion: "23"
    labels:
      karpenter.azure.com/aksnodeclass: default
      karpenter.azure.com/sku-family: D
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/nodepool: default
      kubernetes.io/arch: amd64
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: Standard_D16s_v5
      topology.kubernetes.io/region: westus2
      topology.kubernetes.io/zone: westus2-3
  status:
    allocatable: {cpu: 15740m, memory: 54302Mi, pods: "250"}
    capacity: {cpu: "16", memory: 60620Mi, pods: "250"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: cart-5d8f7c9b6-k2lwq
    namespace: shop
    resourceVersion: "24"
    labels: {app: cart, pod-template-hash: 5d8f7c9b6}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cart-5d8f7c9b6, controller: true}]
  spec:
    nodeName: aks-default-m3n8c
    containers:
    - name: cart
      image: mcr.microsoft.com/oss/kubernetes/pause:3.6
      resources: {requests: {cpu: "3", memory: 8Gi}}
  status:
    phase: Running
    startTime: "2026-06-01T08:05:00Z"
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: search-7b6c4d5f8-9xh4t
    namespace: shop
    resourceVersion: "25"
    labels: {app: search, pod-template-hash: 7b6c4d5f8}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: search-7b6c4d5f8, controller: true}]
  spec:
    nodeName: aks-default-x7k2p
    containers:
    - name: search
      image: mcr.microsoft.com/oss/kubernetes/pause:3.6
      resources: {requests: {cpu: 2500m, memory: 3Gi}}
  status:
    phase: Running
    startTime: "2026-06-01T08:05:00Z"
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: search-7b6c4d5f8-tq8zn
    namespace: shop
    resourceVersion: "26"
    labels: {app: search, pod-template-hash: 7b6c4d5f8}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: search-7b6c4d5f8, controller: true}]
  spec:
    nodeName: aks-default-x7k2p
    containers:
    - name: search
      image: mcr.microsoft.com/oss/kubernetes/pause:3.6
      resources: {requests: {cpu: 2500m, memory: 3Gi}}
  status:
    phase: Running
    startTime: "2026-06-01T08:05:00Z"
    conditions: [{type: Ready, status: "True"}]
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: cart, namespace: shop, resourceVersion: "31"}
  spec:
    minAvailable: 1
    selector: {matchLabels: {app: cart}}
  status: {currentHealthy: 1, desiredHealthy: 1, disruptionsAllowed: 0, expectedPods: 1}
