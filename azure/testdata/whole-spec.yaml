imageFamily: AzureLinux
osDiskSizeGB: 64
maxPods: 110
tags: {team: shop}
gpu: {mode: None}
artifactStreaming: {enabled: true}
security:
  encryptionAtHost: true
  trustedLaunch: {vtpm: true, secureBoot: true}
kubelet:
  cpuManagerPolicy: static
  cpuCFSQuota: false
  cpuCFSQuotaPeriod: 50ms
  imageGCHighThresholdPercent: 90
  imageGCLowThresholdPercent: 70
  topologyManagerPolicy: best-effort
  allowedUnsafeSysctls: ["kernel.msg*", net.ipv4.route.min_pmtu]
  containerLogMaxSize: 20Mi
  containerLogMaxFiles: 3
  podPidsLimit: 4096
  failSwapOn: false
linuxOSConfig:
  swapFileSize: 2Gi
  transparentHugePageEnabled: madvise
  transparentHugePageDefrag: defer+madvise
  sysctls:
    fsAioMaxNr: 70000
    fsFileMax: 9000
    fsInotifyMaxUserWatches: 800000
    fsNrOpen: 9001
    kernelThreadsMax: 50000
    netCoreNetdevMaxBacklog: 2000
    netCoreOptmemMax: 30000
    netCoreRmemDefault: 300001
    netCoreRmemMax: 300002
    netCoreSomaxconn: 8192
    netCoreWmemDefault: 300003
    netCoreWmemMax: 300004
    netIPv4IPLocalPortRange: 32000 60000
    netIPv4NeighDefaultGcThresh1: 1001
    netIPv4NeighDefaultGcThresh2: 2002
    netIPv4NeighDefaultGcThresh3: 3003
    netIPv4TCPFinTimeout: 30
    netIPv4TCPKeepaliveIntvl: 20
    netIPv4TCPKeepaliveProbes: 4
    netIPv4TCPKeepaliveTime: 600
    netIPv4TCPMaxSynBacklog: 4000
    netIPv4TCPMaxTwBuckets: 9002
    netIPv4TCPTwReuse: true
    netNetfilterNfConntrackBuckets: 70001
    netNetfilterNfConntrackMax: 200000
    vmMaxMapCount: 262144
    vmSwappiness: 0
    vmVfsCachePressure: 50
localDNS:
  mode: Required
  vnetDNSOverrides: &zones
    - zone: .
      queryLogging: Error
      protocol: PreferUDP
      forwardDestination: VnetDNS
      forwardPolicy: Sequential
      maxConcurrent: 1000
      cacheDuration: 1h
      serveStaleDuration: 10m
      serveStale: Verify
    - zone: cluster.local
      queryLogging: Log
      protocol: ForceTCP
      forwardDestination: ClusterCoreDNS
      forwardPolicy: Random
      maxConcurrent: 500
      cacheDuration: 30s
      serveStaleDuration: 1m
      serveStale: Disable
  kubeDNSOverrides: *zones
