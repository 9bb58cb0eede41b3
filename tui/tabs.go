package tui

// A tab is one of the console's views.
type tab struct {
	name    string
	aliases []string
	help    string
	screen  lister
}

func newTabs() []tab {
	return []tab{
		{"Overview", []string{"ov", "home"}, "What needs you now, the decisions that wait, trends and recent events.", newOverview()},
		{"Pending", []string{"pe"}, "Waiting pods by workload, with the reason and what will serve them.", pendingTable()},
		{"Proposals", []string{"prop", "proposal"}, "What joiner wants to do or is doing, with its price, risks and runners-up.", proposalTable()},
		{"Claims", []string{"nc", "nodeclaim", "nodeclaims"}, "NodeClaims, with the time that each stage took.", claimTable()},
		{"Nodes", []string{"no", "node"}, "Nodes, with what is requested of them, their price, and why each stays.", nodeTable()},
		{"Map", nil, "Nodes as tiles, by pool or zone, filled to their requested CPU and memory.", newNodeMap()},
		{"Pods", []string{"po", "pod"}, "Every pod that has not finished.", podTable()},
		{"SKUs", []string{"sku", "sizes"}, "The catalogue, with prices, zones, quota and back-offs.", sizeTable()},
		{"Pools", []string{"np", "nodepool", "nodepools"}, "NodePools, with limits, budgets, modes and the health of their class.", poolTable()},
		{"History", []string{"hi", "events"}, "Who approved, rejected, paused or forced what, and why.", historyTable()},
	}
}

// pointers lets a table point into a View, which never changes.
func pointers[T any](values []T) []*T {
	out := make([]*T, len(values))
	for i := range values {
		out[i] = &values[i]
	}
	return out
}
