# Batch work goes to spot nodes; whatever does not tolerate them gets on-demand ones.
#   joiner plan -f examples/spot.yaml
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: default
spec:
  imageFamily: Ubuntu
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: spot
spec:
  weight: 50 # tried before the pool below
  limits:
    cpu: 400
  template:
    spec:
      nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default}
      taints:
        - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
        # Several families, so that one running out is no emergency.
        - {key: karpenter.azure.com/sku-family, operator: In, values: [D, E, F]}
        - {key: karpenter.azure.com/sku-cpu, operator: Lt, values: ["33"]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: on-demand
spec:
  limits:
    cpu: 100
  template:
    spec:
      nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.azure.com/sku-family, operator: In, values: [D]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: render
spec:
  parallelism: 20
  completions: 100
  template:
    spec:
      restartPolicy: Never
      tolerations:
        - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
      containers:
        - name: render
          image: mcr.microsoft.com/azurelinux/busybox:1.36
          command: [sleep, "60"]
          resources:
            requests: {cpu: 2, memory: 3Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: queue
spec:
  replicas: 2
  selector:
    matchLabels: {app: queue}
  template:
    metadata:
      labels: {app: queue}
    spec:
      containers:
        - name: queue
          image: mcr.microsoft.com/oss/kubernetes/pause:3.6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
