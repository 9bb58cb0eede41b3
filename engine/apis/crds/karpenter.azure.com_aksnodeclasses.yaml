---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: aksnodeclasses.karpenter.azure.com
spec:
  group: karpenter.azure.com
  names:
    categories:
    - karpenter
    kind: AKSNodeClass
    listKind: AKSNodeClassList
    plural: aksnodeclasses
    shortNames:
    - aksnc
    - aksncs
    singular: aksnodeclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.imageFamily
      name: ImageFamily
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: AKSNodeClass holds the Azure settings of a pool's nodes.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: Spec is what the user asks for. Every field is optional.
            properties:
              artifactStreaming:
                description: ArtifactStreaming starts containers before their images
                  are whole.
                properties:
                  enabled:
                    type: boolean
                type: object
              fipsMode:
                enum:
                - FIPS
                - Disabled
                type: string
              gpu:
                description: GPU says whether NVIDIA's driver is installed at boot.
                properties:
                  mode:
                    default: Driver
                    enum:
                    - Driver
                    - None
                    type: string
                type: object
              imageFamily:
                default: Ubuntu
                enum:
                - Ubuntu
                - Ubuntu2204
                - Ubuntu2404
                - AzureLinux
                type: string
              kubelet:
                description: Kubelet holds the kubelet settings of the same names.
                properties:
                  allowedUnsafeSysctls:
                    items:
                      type: string
                    type: array
                  containerLogMaxFiles:
                    default: 5
                    format: int32
                    minimum: 2
                    type: integer
                  containerLogMaxSize:
                    default: 50Mi
                    type: string
                  cpuCFSQuota:
                    default: true
                    type: boolean
                  cpuCFSQuotaPeriod:
                    default: 100ms
                    pattern: ^([0-9]+(\.[0-9]+)?(us|ms|s))+$|^0s$
                    type: string
                  cpuManagerPolicy:
                    default: none
                    enum:
                    - none
                    - static
                    type: string
                  failSwapOn:
                    type: boolean
                  imageGCHighThresholdPercent:
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  imageGCLowThresholdPercent:
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  podPidsLimit:
                    format: int64
                    type: integer
                  topologyManagerPolicy:
                    default: none
                    enum:
                    - none
                    - best-effort
                    - restricted
                    - single-numa-node
                    type: string
                type: object
              linuxOSConfig:
                description: LinuxOSConfig tunes the kernel.
                properties:
                  swapFileSize:
                    description: SwapFileSize is a quantity such as 2Gi. It needs
                      kubelet.failSwapOn to be false.
                    type: string
                  sysctls:
                    description: Sysctls are the kernel parameters that AKS allows,
                      within the ranges that it allows.
                    properties:
                      fsAioMaxNr:
                        format: int32
                        maximum: 6553500
                        minimum: 65536
                        type: integer
                      fsFileMax:
                        format: int32
                        maximum: 12000500
                        minimum: 8192
                        type: integer
                      fsInotifyMaxUserWatches:
                        format: int32
                        maximum: 2097152
                        minimum: 781250
                        type: integer
                      fsNrOpen:
                        format: int32
                        maximum: 20000500
                        minimum: 8192
                        type: integer
                      kernelThreadsMax:
                        format: int32
                        maximum: 513785
                        minimum: 20
                        type: integer
                      netCoreNetdevMaxBacklog:
                        format: int32
                        maximum: 3240000
                        minimum: 1000
                        type: integer
                      netCoreOptmemMax:
                        format: int32
                        maximum: 4194304
                        minimum: 20480
                        type: integer
                      netCoreRmemDefault:
                        format: int32
                        maximum: 134217728
                        minimum: 212992
                        type: integer
                      netCoreRmemMax:
                        format: int32
                        maximum: 134217728
                        minimum: 212992
                        type: integer
                      netCoreSomaxconn:
                        format: int32
                        maximum: 3240000
                        minimum: 4096
                        type: integer
                      netCoreWmemDefault:
                        format: int32
                        maximum: 134217728
                        minimum: 212992
                        type: integer
                      netCoreWmemMax:
                        format: int32
                        maximum: 134217728
                        minimum: 212992
                        type: integer
                      netIPv4IPLocalPortRange:
                        pattern: ^\d+ \d+$
                        type: string
                      netIPv4NeighDefaultGcThresh1:
                        format: int32
                        maximum: 80000
                        minimum: 128
                        type: integer
                      netIPv4NeighDefaultGcThresh2:
                        format: int32
                        maximum: 90000
                        minimum: 512
                        type: integer
                      netIPv4NeighDefaultGcThresh3:
                        format: int32
                        maximum: 100000
                        minimum: 1024
                        type: integer
                      netIPv4TCPFinTimeout:
                        format: int32
                        maximum: 120
                        minimum: 5
                        type: integer
                      netIPv4TCPKeepaliveIntvl:
                        format: int32
                        maximum: 90
                        minimum: 10
                        type: integer
                      netIPv4TCPKeepaliveProbes:
                        format: int32
                        maximum: 15
                        minimum: 1
                        type: integer
                      netIPv4TCPKeepaliveTime:
                        format: int32
                        maximum: 432000
                        minimum: 30
                        type: integer
                      netIPv4TCPMaxSynBacklog:
                        format: int32
                        maximum: 3240000
                        minimum: 128
                        type: integer
                      netIPv4TCPMaxTwBuckets:
                        format: int32
                        maximum: 1440000
                        minimum: 8000
                        type: integer
                      netIPv4TCPTwReuse:
                        type: boolean
                      netNetfilterNfConntrackBuckets:
                        format: int32
                        maximum: 524288
                        minimum: 65536
                        type: integer
                      netNetfilterNfConntrackMax:
                        format: int32
                        maximum: 2097152
                        minimum: 131072
                        type: integer
                      vmMaxMapCount:
                        format: int32
                        maximum: 262144
                        minimum: 65530
                        type: integer
                      vmSwappiness:
                        format: int32
                        maximum: 100
                        minimum: 0
                        type: integer
                      vmVfsCachePressure:
                        format: int32
                        maximum: 100
                        minimum: 0
                        type: integer
                    type: object
                  transparentHugePageDefrag:
                    enum:
                    - always
                    - defer
                    - defer+madvise
                    - madvise
                    - never
                    type: string
                  transparentHugePageEnabled:
                    enum:
                    - always
                    - madvise
                    - never
                    type: string
                type: object
              localDNS:
                description: LocalDNS runs a DNS cache on each node.
                properties:
                  kubeDNSOverrides:
                    description: KubeDNSOverrides apply to pods with dnsPolicy ClusterFirst.
                    items:
                      description: DNSZone is how LocalDNS serves one zone. Each list
                        needs the zones "." and "cluster.local".
                      properties:
                        cacheDuration:
                          pattern: ^([0-9]+(s|m|h))+$
                          type: string
                        forwardDestination:
                          enum:
                          - ClusterCoreDNS
                          - VnetDNS
                          type: string
                        forwardPolicy:
                          enum:
                          - Sequential
                          - RoundRobin
                          - Random
                          type: string
                        maxConcurrent:
                          format: int32
                          minimum: 0
                          type: integer
                        protocol:
                          enum:
                          - PreferUDP
                          - ForceTCP
                          type: string
                        queryLogging:
                          enum:
                          - Error
                          - Log
                          type: string
                        serveStale:
                          enum:
                          - Verify
                          - Immediate
                          - Disable
                          type: string
                        serveStaleDuration:
                          pattern: ^([0-9]+(s|m|h))+$
                          type: string
                        zone:
                          type: string
                      required:
                      - cacheDuration
                      - forwardDestination
                      - forwardPolicy
                      - maxConcurrent
                      - protocol
                      - queryLogging
                      - serveStale
                      - serveStaleDuration
                      - zone
                      type: object
                    type: array
                  mode:
                    description: Mode Required rules out sizes under 4 vCPUs. Preferred
                      leaves the cache off on those.
                    enum:
                    - Preferred
                    - Required
                    - Disabled
                    type: string
                  vnetDNSOverrides:
                    description: VnetDNSOverrides apply to the node and to pods with
                      dnsPolicy Default.
                    items:
                      description: DNSZone is how LocalDNS serves one zone. Each list
                        needs the zones "." and "cluster.local".
                      properties:
                        cacheDuration:
                          pattern: ^([0-9]+(s|m|h))+$
                          type: string
                        forwardDestination:
                          enum:
                          - ClusterCoreDNS
                          - VnetDNS
                          type: string
                        forwardPolicy:
                          enum:
                          - Sequential
                          - RoundRobin
                          - Random
                          type: string
                        maxConcurrent:
                          format: int32
                          minimum: 0
                          type: integer
                        protocol:
                          enum:
                          - PreferUDP
                          - ForceTCP
                          type: string
                        queryLogging:
                          enum:
                          - Error
                          - Log
                          type: string
                        serveStale:
                          enum:
                          - Verify
                          - Immediate
                          - Disable
                          type: string
                        serveStaleDuration:
                          pattern: ^([0-9]+(s|m|h))+$
                          type: string
                        zone:
                          type: string
                      required:
                      - cacheDuration
                      - forwardDestination
                      - forwardPolicy
                      - maxConcurrent
                      - protocol
                      - queryLogging
                      - serveStale
                      - serveStaleDuration
                      - zone
                      type: object
                    type: array
                type: object
              maxPods:
                description: MaxPods defaults to that of the cluster's network mode.
                format: int32
                maximum: 250
                minimum: 10
                type: integer
              osDiskSizeGB:
                default: 128
                description: OSDiskSizeGB is in GiB. The disk is ephemeral where the
                  size has room for it.
                format: int32
                maximum: 2048
                minimum: 30
                type: integer
              security:
                description: Security hardens the VM.
                properties:
                  encryptionAtHost:
                    type: boolean
                  trustedLaunch:
                    description: TrustedLaunch is on when either of its parts is.
                    properties:
                      secureBoot:
                        type: boolean
                      vtpm:
                        type: boolean
                    type: object
                type: object
              tags:
                additionalProperties:
                  type: string
                description: Tags go on VMs and network interfaces. A change is patched
                  in place, and replaces no node.
                type: object
              vnetSubnetID:
                description: VNETSubnetID is the resource ID of a subnet in the cluster's
                  virtual network.
                type: string
            type: object
          status:
            description: Status is what new nodes of the class get.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              images:
                description: Images are in order of preference.
                items:
                  description: Image is a node image and the sizes that can boot it.
                  properties:
                    id:
                      type: string
                    requirements:
                      items:
                        description: |-
                          A node selector requirement is a selector that contains values, a key, and an operator
                          that relates the key and values.
                        properties:
                          key:
                            description: The label key that the selector applies to.
                            type: string
                          operator:
                            description: |-
                              Represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                            type: string
                          values:
                            description: |-
                              An array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. If the operator is Gt or Lt, the values
                              array must have a single element, which will be interpreted as an integer.
                              This array is replaced during a strategic merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                  required:
                  - id
                  - requirements
                  type: object
                type: array
              kubernetesVersion:
                type: string
              localDNSState:
                enum:
                - Enabled
                - Disabled
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
