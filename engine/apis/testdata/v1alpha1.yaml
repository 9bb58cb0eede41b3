# What clusters hold. Add to this file when a field is added; never change what is here.
apiVersion: joiner.sh/v1alpha1
kind: Proposal
metadata: {name: swap-x7k2p}
spec:
  kind: replacement
  key: drift/default
  pools: [default]
  revision: 2
  pin: {instanceType: Standard_D4as_v5, capacityType: on-demand, zone: westus2-1}
  request: {pool: default, count: 1, keepFor: 2h0m0s, nodes: [aks-default-b9q4z], batch: 1, override: true}
  earlier: [{verdict: approve, by: bo, at: "2027-01-04T11:58:00Z", revision: 1}]
  decision:
    {verdict: force, by: ada, at: "2027-01-04T12:00:00Z", reason: noisy disk, revision: 2, surgeFirst: true,
     passes: [{kind: drift, pool: default, by: bo, at: "2027-01-04T11:00:00Z"}]}
  change:
    summary: Replace 1 node
    why: an operator asked for it
    pods: 3
    fingerprint: 9f2c
    newest: "2027-01-04T10:00:00Z"
    pricePerHour: 0.172
    ceilingPerHour: 0.192
    savingPerHour: 0.172
    lowerBoundPerHour: 0.15
    dark: [shop/Deployment/cart]
    risks: [a bare pod is lost]
    remove: [{node: aks-default-b9q4z, pool: default, instanceType: Standard_D8as_v5, pricePerHour: 0.344, pods: 3, why: asked}]
    moves: [{workload: shop/cart, count: 3, from: aks-default-b9q4z, to: aks-default-m3n8c, launch: 1}]
    launch:
      - {pool: default, instanceType: Standard_D4as_v5, zone: westus2-1, capacityType: on-demand, pricePerHour: 0.172,
         count: 1, pods: 3, cpuPercent: 80, memoryPercent: 40,
         funnel: [{reason: TooSmall, detail: with room, left: 9}],
         ranked: [{instanceType: Standard_D4s_v5, zone: westus2-1, capacityType: on-demand, pricePerHour: 0.192,
                   vcpus: 4, memoryGiB: 16, cpuPercent: 80, memoryPercent: 40, lost: dearer}]}
status:
  phase: Running
  message: draining
  changed: it cost more
  allowedBy: ada
  started: "2027-01-04T12:00:01Z"
  finished: "2027-01-04T12:05:00Z"
  waves: 1
  added: [default-c4v7t2]
  removed: [aks-default-k2j9w]
  spentPerHour: 0.172
  wave:
    {stage: Draining, since: "2027-01-04T12:03:00Z", nodes: [aks-default-b9q4z], claims: [default-h8r5d6],
     surged: [{namespace: shop, name: cart, from: 1, to: 2}]}
---
apiVersion: joiner.sh/v1alpha1
kind: Supervision
metadata: {name: cluster}
spec:
  preset: guarded
  modes: [{kind: drift, pool: batch, mode: auto}]
  rules: [{kind: scale-up, pool: default, underPerHour: 2, after: 5m0s}]
  pauses: [{kind: disruption, pool: gpu, by: bo, at: "2027-01-04T11:00:00Z", reason: incident, until: "2027-01-04T11:30:00Z"}]
  ceilingPerHour: 150
  minSavingPercent: 15
  surgeFirst: true
  ignorePreferences: true
  prepaid: [{instanceType: Standard_D4as_v5, count: 2}]
  log: [{at: "2027-01-04T11:00:00Z", by: bo, action: paused disruption in pool gpu, reason: incident}]
status:
  blocks:
    - {instanceType: Standard_D4as_v5, quotaFamily: standardDASv5Family, minVCPUs: 4, zone: westus2-1, capacityType: spot,
       reason: sold out, until: "2027-01-04T13:00:00Z"}
  quotas: [{name: cores, limit: 100, used: 96}]
