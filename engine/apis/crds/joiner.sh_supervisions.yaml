---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: supervisions.joiner.sh
spec:
  group: joiner.sh
  names:
    categories:
    - joiner
    kind: Supervision
    listKind: SupervisionList
    plural: supervisions
    singular: supervision
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.preset
      name: Preset
      type: string
    - jsonPath: .spec.pauses[*].by
      name: Paused-By
      type: string
    - jsonPath: .spec.ceilingPerHour
      name: Ceiling/h
      type: number
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Supervision holds a cluster's modes, pauses and standing rules.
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
            description: SupervisionSpec is what operators have set. Its zero value
              is the default.
            properties:
              ceilingPerHour:
                description: CeilingPerHour stops any action, unless forced, that
                  could take the managed nodes' cost above it.
                minimum: 0
                type: number
              ignorePreferences:
                description: IgnorePreferences buys no node for preferred affinities
                  or ScheduleAnyway spreads.
                type: boolean
              log:
                description: Log holds the latest changes to this object, oldest first.
                items:
                  description: LogEntry is a signed record of one change to the Supervision.
                  properties:
                    action:
                      type: string
                    at:
                      format: date-time
                      type: string
                    by:
                      type: string
                    reason:
                      type: string
                  required:
                  - action
                  - at
                  - by
                  type: object
                type: array
              minSavingPercent:
                description: MinSavingPercent is the least share of the removed nodes'
                  price that a consolidation must save.
                maximum: 100
                minimum: 0
                type: integer
              modes:
                description: Modes override the preset. The narrowest scope wins.
                items:
                  description: ModeSetting gives a scope a mode.
                  properties:
                    kind:
                      description: Kind is a kind of action.
                      type: string
                    mode:
                      description: Mode says whether a kind of action waits for an
                        operator.
                      enum:
                      - auto
                      - ask
                      type: string
                    pool:
                      type: string
                  required:
                  - mode
                  type: object
                type: array
              pauses:
                items:
                  description: Pause stops a scope. Pausing consolidation pauses empty
                    too.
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
              prepaid:
                items:
                  description: Prepaid declares on-demand VMs that are paid for whether
                    or not they run.
                  properties:
                    count:
                      minimum: 1
                      type: integer
                    instanceType:
                      type: string
                  required:
                  - count
                  - instanceType
                  type: object
                type: array
              preset:
                description: Preset is guarded when unset.
                enum:
                - guarded
                - supervised
                - auto
                type: string
              rules:
                items:
                  description: Rule lets a proposal in ask mode proceed unanswered
                    once all that it sets holds.
                  properties:
                    after:
                      type: string
                    kind:
                      description: Kind is a kind of action.
                      type: string
                    pool:
                      type: string
                    underPerHour:
                      description: Price is US dollars an hour. The price of an offering
                        is 0 when it is unknown.
                      type: number
                  type: object
                type: array
              surgeFirst:
                description: SurgeFirst starts extra replicas before a Deployment
                  would lose its last one.
                type: boolean
            type: object
          status:
            description: |-
              SupervisionStatus is what the leader has learned from Azure. Consoles show it, and the
              next leader starts from it.
            properties:
              blocks:
                items:
                  description: Block is a back-off after a failed launch. An empty
                    field matches everything.
                  properties:
                    capacityType:
                      type: string
                    instanceType:
                      type: string
                    minVCPUs:
                      type: integer
                    quotaFamily:
                      type: string
                    reason:
                      type: string
                    until:
                      format: date-time
                      type: string
                    zone:
                      type: string
                  required:
                  - reason
                  - until
                  type: object
                type: array
              quotas:
                items:
                  description: Quota is one of the subscription's limits, in vCPUs.
                  properties:
                    limit:
                      type: integer
                    name:
                      type: string
                    used:
                      type: integer
                  required:
                  - limit
                  - name
                  - used
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a cluster has one Supervision, named cluster
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
    subresources: {}
