package apis

// What joiner writes on objects of other kinds.
const (
	// ProposalLabel, on a NodeClaim, names the proposal that made it.
	ProposalLabel = "joiner.sh/proposal"
	// WaveLabel, on a NodeClaim, numbers the wave of that proposal.
	WaveLabel = "joiner.sh/wave"
	// OfferingsAnnotation, on a NodeClaim, is a JSON list of Offering: the one chosen,
	// then the approved fallbacks in order. Nothing else may be launched for the claim.
	OfferingsAnnotation = "joiner.sh/offerings"
	// DemandAnnotation, on a NodeClaim, is a JSON object from pod shape key to count:
	// the pods that it was bought for. Later plans put them there first.
	DemandAnnotation = "joiner.sh/demand"
	// ClassSpecAnnotation, on a NodeClaim, is the JSON of its node class's spec at
	// creation, so that drift can name the changed field.
	ClassSpecAnnotation = "joiner.sh/nodeclass-spec"
	// KeepUntilAnnotation, on a NodeClaim, is an RFC 3339 time before which it is
	// neither removed as empty nor consolidated.
	KeepUntilAnnotation = "joiner.sh/keep-until"
	// CauseAnnotation, on a NodeClaim, says why joiner deleted it. A claim that is
	// deleted without it was deleted by someone else.
	CauseAnnotation = "joiner.sh/cause"
	// ShieldAnnotation, on a NodeClaim and its Node, says that the do-not-disrupt beside it is
	// joiner's, to be removed once the proposal has ended and KeepUntilAnnotation has passed.
	ShieldAnnotation = "joiner.sh/shield"
	// HoldAnnotation, on a NodePool, records what joiner changed to hold a Karpenter, and how to undo it.
	HoldAnnotation = "joiner.sh/hold"
	// LeavingTaint (NoSchedule) marks a node that a running proposal, named in the
	// value, is about to remove. A running Karpenter strips its own taint from nodes
	// that it did not choose, so joiner has one of its own.
	LeavingTaint = "joiner.sh/leaving"
	// OutdatedTaint (PreferNoSchedule) marks a node that a later wave of a running roll-out
	// removes, so that pods do not move there only to be moved again.
	OutdatedTaint = "joiner.sh/outdated"
	// ReservedTaint (NoSchedule), with the claim's name as its value, keeps a new node for the
	// pods that it was bought for until they are bound. Those pods are given its toleration.
	ReservedTaint = "joiner.sh/reserved"
)

// The Lease whose holder acts.
const (
	LeaseNamespace = "kube-system"
	LeaseName      = "joiner-leader"
	// RoleLabel, on the Lease, says whether its last holder was lead or companion.
	RoleLabel = "joiner.sh/role"
)
