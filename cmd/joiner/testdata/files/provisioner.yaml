apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata: {name: cheap}
spec:
  labels: {team: data}
  requirements:
    - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
  ttlSecondsAfterEmpty: 60
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: etl}
spec:
  replicas: 5
  template:
    spec:
      nodeSelector: {team: data}
      containers: [{name: main, resources: {requests: {cpu: 1500m, memory: 2Gi}}}]
