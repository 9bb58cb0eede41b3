package view

import "github.com/joiner-aks/joiner/engine/apis"

// The phases of a proposal that has ended.
const (
	Done     = apis.Done
	Failed   = apis.Failed
	Rejected = apis.Rejected
)

// WaveStages lists the stages of a running proposal, in order.
var WaveStages = []apis.Stage{apis.Launching, apis.Joining, apis.Surging, apis.Draining}
