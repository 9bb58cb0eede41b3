apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: nightly}
spec:
  disruption:
    budgets:
      - nodes: "0"
    schedule: 0 9 * * *
    duration: 8h
