package view

import "github.com/joiner-aks/joiner/engine/apis"

// The phases that a console tells apart.
const (
	Waiting = apis.Waiting
	Paused  = apis.Paused
	Running = apis.Running
	Done    = apis.Done
	Failed  = apis.Failed
)

// WaveStages lists the stages of a running proposal, in order.
var WaveStages = []apis.Stage{apis.Launching, apis.Joining, apis.Surging, apis.Draining}
