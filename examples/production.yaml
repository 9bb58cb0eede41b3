# A production pool: recent sizes of at most 32 vCPUs, three zones, a limit, and no
# consolidation in working hours. The workloads spread over zones and have a disruption budget.
#   joiner plan -f examples/production.yaml
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: production
spec:
  imageFamily: AzureLinux
  maxPods: 110
  tags:
    environment: production
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: production
spec:
  limits:
    cpu: 1000
    memory: 4000Gi
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 10m
    budgets:
      - nodes: 10%
      - nodes: "0"
        reasons: [Underutilized, Drifted]
        schedule: 0 8 * * mon-fri # in UTC
        duration: 10h
  template:
    spec:
      nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: production}
      expireAfter: 720h
      terminationGracePeriod: 24h
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.azure.com/sku-family, operator: In, values: [D, E]}
        - {key: karpenter.azure.com/sku-version, operator: Gt, values: ["4"]}
        - {key: karpenter.azure.com/sku-cpu, operator: Lt, values: ["33"]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [westus2-1, westus2-2, westus2-3]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: logs
spec:
  selector:
    matchLabels: {app: logs}
  template:
    metadata:
      labels: {app: logs}
    spec:
      containers:
        - name: agent
          image: mcr.microsoft.com/oss/kubernetes/pause:3.6
          resources:
            requests: {cpu: 100m, memory: 200Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 30
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: web
          image: mcr.microsoft.com/oss/kubernetes/pause:3.6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
spec:
  maxUnavailable: 10%
  selector:
    matchLabels: {app: web}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  replicas: 3
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels: {app: db}
      containers:
        - name: db
          image: mcr.microsoft.com/oss/kubernetes/pause:3.6
          resources:
            requests: {cpu: 2, memory: 16Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: managed-csi-premium
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 256Gi}
