# joiner publishes no image: build the Dockerfile and push it to a registry of your own.
image:
  repository: joiner
  tag: latest
  pullSecrets: []

azure:
  # The client ID of the managed identity that is federated with the chart's service account.
  clientId: ""

# One replica holds the Lease and acts. The other stands by.
replicas: 2

# Lead or fail. With false, joiner accompanies a NAP or Karpenter that it finds, and gets no
# right to read Secrets.
lead: true

# Pending pods get a toleration that steers them to the node bought for them. That takes the
# right to patch every pod. Without it joiner works, but may buy a node more than it planned.
steerPods: true

# A Secret whose key holds a URL to POST to when a proposal starts to wait.
webhook:
  secretName: ""
  secretKey: url

# Further flags of `joiner run`, such as --azure-set=subnet=ID.
extraArgs: []

resources:
  requests: {cpu: 200m, memory: 256Mi}
  limits: {memory: 2Gi}

priorityClassName: system-cluster-critical
podAnnotations: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
