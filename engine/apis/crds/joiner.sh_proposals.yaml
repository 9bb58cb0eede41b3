---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: proposals.joiner.sh
spec:
  group: joiner.sh
  names:
    categories:
    - joiner
    kind: Proposal
    listKind: ProposalList
    plural: proposals
    shortNames:
    - prop
    singular: proposal
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kind
      name: Kind
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.change.summary
      name: Summary
      type: string
    - jsonPath: .spec.change.pricePerHour
      name: Price/h
      type: number
    - jsonPath: .spec.decision.by
      name: By
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.revision
      name: Revision
      priority: 1
      type: integer
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Proposal is an action that joiner wants to take, is taking or
          took.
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
            description: ProposalSpec says what would change, and what an operator
              decided.
            properties:
              change:
                description: Change is what a proposal shows. It is bounded in size,
                  whatever the cluster's.
                properties:
                  ceilingPerHour:
                    description: CeilingPerHour sums Launch if every node has to take
                      its dearest fallback.
                    type: number
                  dark:
                    description: Dark lists the workloads, as namespace/Kind/name,
                      that would lose every replica.
                    items:
                      type: string
                    type: array
                  fingerprint:
                    description: Fingerprint identifies those pods.
                    type: string
                  launch:
                    items:
                      description: Launch is a number of new nodes of one offering.
                      properties:
                        capacityType:
                          type: string
                        count:
                          type: integer
                        cpuPercent:
                          type: integer
                        funnel:
                          description: Funnel and Ranked explain the first of these
                            nodes.
                          items:
                            description: FunnelStep is one filter on the way from
                              every size to the chosen one.
                            properties:
                              detail:
                                type: string
                              left:
                                description: Left is how many sizes remain after this
                                  step.
                                type: integer
                              reason:
                                description: Reason is stable and typed, such as PoolRequirement
                                  or TooSmall.
                                type: string
                            required:
                            - detail
                            - left
                            - reason
                            type: object
                          type: array
                        instanceType:
                          type: string
                        memoryPercent:
                          type: integer
                        pods:
                          description: Pods is the total over these nodes; the percentages
                            are their mean fill.
                          type: integer
                        pool:
                          type: string
                        pricePerHour:
                          description: Price is US dollars an hour. The price of an
                            offering is 0 when it is unknown.
                          type: number
                        ranked:
                          items:
                            description: Candidate is a size that was considered.
                              The chosen one has no reason to have lost.
                            properties:
                              capacityType:
                                type: string
                              cpuPercent:
                                type: integer
                              instanceType:
                                type: string
                              lost:
                                type: string
                              memoryGiB:
                                type: number
                              memoryPercent:
                                type: integer
                              pricePerHour:
                                description: Price is US dollars an hour. The price
                                  of an offering is 0 when it is unknown.
                                type: number
                              vcpus:
                                type: integer
                              zone:
                                description: Zone is the zone label, such as westus2-1,
                                  or 0 for a VM without a zone.
                                type: string
                            required:
                            - capacityType
                            - instanceType
                            - memoryGiB
                            - pricePerHour
                            - vcpus
                            - zone
                            type: object
                          type: array
                        zone:
                          description: Zone is the zone label, such as westus2-1,
                            or 0 for a VM without a zone.
                          type: string
                      required:
                      - capacityType
                      - count
                      - instanceType
                      - pool
                      - pricePerHour
                      - zone
                      type: object
                    type: array
                  lowerBoundPerHour:
                    description: LowerBoundPerHour is a price below which no plan
                      can place the same pods.
                    type: number
                  moves:
                    description: Moves says where the pods go; the largest moves only,
                      when there are very many.
                    items:
                      description: Move is a number of one workload's pods going to
                        one place.
                      properties:
                        count:
                          type: integer
                        from:
                          description: From is a node, or empty for pending pods.
                          type: string
                        launch:
                          type: integer
                        to:
                          description: To is an existing node, or empty for the new
                            nodes at Change.Launch[Launch].
                          type: string
                        workload:
                          description: Workload is namespace/name.
                          type: string
                      required:
                      - count
                      - workload
                      type: object
                    type: array
                  newest:
                    description: Newest is when the last of a scale-up's pods was
                      created.
                    format: date-time
                    type: string
                  pods:
                    description: Pods counts the pods that are placed or moved.
                    type: integer
                  pricePerHour:
                    description: PricePerHour sums Launch.
                    type: number
                  remove:
                    items:
                      description: Leaving is a node that a proposal removes.
                      properties:
                        instanceType:
                          type: string
                        node:
                          type: string
                        pods:
                          type: integer
                        pool:
                          type: string
                        pricePerHour:
                          description: Price is US dollars an hour. The price of an
                            offering is 0 when it is unknown.
                          type: number
                        why:
                          type: string
                      required:
                      - node
                      type: object
                    type: array
                  risks:
                    items:
                      type: string
                    type: array
                  savingPerHour:
                    description: SavingPerHour is the price of Remove less PricePerHour.
                    type: number
                  summary:
                    type: string
                  why:
                    type: string
                required:
                - pricePerHour
                - summary
                type: object
              decision:
                description: Decision is a signed answer to one revision. While it
                  stands, the plan cannot be edited.
                properties:
                  at:
                    format: date-time
                    type: string
                  by:
                    description: By is the user name that the API server knows.
                    type: string
                  passes:
                    description: Passes holds the pauses that were in force when a
                      proposal was forced. Any other stops it.
                    items:
                      description: Pause stops a scope. Pausing consolidation pauses
                        empty too.
                      properties:
                        at:
                          format: date-time
                          type: string
                        by:
                          type: string
                        kind:
                          description: Kind is a kind of action.
                          type: string
                        pool:
                          type: string
                        reason:
                          type: string
                        until:
                          format: date-time
                          type: string
                      required:
                      - at
                      - by
                      type: object
                    type: array
                  reason:
                    type: string
                  revision:
                    type: integer
                  surgeFirst:
                    description: SurgeFirst starts extra replicas before a workload
                      would lose its last one.
                    type: boolean
                  verdict:
                    description: Verdict is an operator's answer.
                    enum:
                    - approve
                    - reject
                    - force
                    type: string
                required:
                - at
                - by
                - revision
                - verdict
                type: object
              earlier:
                description: Earlier holds the decisions that were replaced or taken
                  back, oldest first.
                items:
                  description: Decision is a signed answer to one revision. While
                    it stands, the plan cannot be edited.
                  properties:
                    at:
                      format: date-time
                      type: string
                    by:
                      description: By is the user name that the API server knows.
                      type: string
                    passes:
                      description: Passes holds the pauses that were in force when
                        a proposal was forced. Any other stops it.
                      items:
                        description: Pause stops a scope. Pausing consolidation pauses
                          empty too.
                        properties:
                          at:
                            format: date-time
                            type: string
                          by:
                            type: string
                          kind:
                            description: Kind is a kind of action.
                            type: string
                          pool:
                            type: string
                          reason:
                            type: string
                          until:
                            format: date-time
                            type: string
                        required:
                        - at
                        - by
                        type: object
                      type: array
                    reason:
                      type: string
                    revision:
                      type: integer
                    surgeFirst:
                      description: SurgeFirst starts extra replicas before a workload
                        would lose its last one.
                      type: boolean
                    verdict:
                      description: Verdict is an operator's answer.
                      enum:
                      - approve
                      - reject
                      - force
                      type: string
                  required:
                  - at
                  - by
                  - revision
                  - verdict
                  type: object
                maxItems: 50
                type: array
              key:
                description: Key is the same for as long as a proposal is about the
                  same thing.
                type: string
              kind:
                description: Kind is a kind of action.
                type: string
              pin:
                description: Pin narrows what may be launched, at an operator's wish.
                properties:
                  capacityType:
                    type: string
                  instanceType:
                    type: string
                  zone:
                    type: string
                type: object
              pools:
                description: Pools are the NodePools whose modes apply.
                items:
                  type: string
                type: array
              request:
                description: Request is set on a proposal that an operator forced.
                properties:
                  batch:
                    type: integer
                  count:
                    type: integer
                  keepFor:
                    type: string
                  nodes:
                    description: 'Nodes are to be consolidated, replaced or migrated,
                      Batch at a time (0: all at once).'
                    items:
                      type: string
                    type: array
                  override:
                    description: Override goes past PodDisruptionBudgets and do-not-disrupt.
                    type: boolean
                  pool:
                    description: |-
                      Pool and Count ask for capacity. Without a count, a scale-up buys what the
                      pending pods need. KeepFor protects the new nodes from removal.
                    type: string
                type: object
              revision:
                description: Revision rises whenever Change does.
                type: integer
            required:
            - change
            - kind
            - revision
            type: object
          status:
            description: Status is no subresource, so that a decision and its phase
              change in one write.
            properties:
              added:
                description: Added and Removed name the NodeClaims made and the nodes
                  taken away by ended waves.
                items:
                  type: string
                type: array
              allowedBy:
                description: AllowedBy is the user, mode or standing rule that let
                  it start.
                type: string
              changed:
                description: Changed says why an approval no longer covers the plan.
                type: string
              finished:
                format: date-time
                type: string
              message:
                type: string
              phase:
                description: Phase is where a proposal stands.
                type: string
              removed:
                items:
                  type: string
                type: array
              spentPerHour:
                description: SpentPerHour is the price of Added.
                type: number
              started:
                format: date-time
                type: string
              wave:
                description: Wave is the part in progress. A roll-out has many; other
                  proposals have one.
                properties:
                  claims:
                    items:
                      type: string
                    type: array
                  nodes:
                    description: Nodes go in this wave; Claims come.
                    items:
                      type: string
                    type: array
                  since:
                    format: date-time
                    type: string
                  stage:
                    description: Stage is the step that a running proposal has reached.
                    type: string
                  surged:
                    description: Surged lists the Deployments that were given extra
                      replicas.
                    items:
                      description: Surge records extra replicas, so that they can
                        be taken back.
                      properties:
                        from:
                          format: int32
                          type: integer
                        name:
                          type: string
                        namespace:
                          type: string
                        to:
                          format: int32
                          type: integer
                      required:
                      - from
                      - name
                      - namespace
                      - to
                      type: object
                    type: array
                required:
                - since
                - stage
                type: object
              waves:
                description: Waves counts the waves begun.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
