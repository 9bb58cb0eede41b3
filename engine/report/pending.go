package report

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/timing"
	"github.com/joiner-aks/joiner/engine/view"
)

// fate is what a plan does with a pod; one field is set.
type fate struct {
	launch   *plan.Node
	existing *cluster.Node
	waiting  *plan.Waiting
}

// fates indexes the newest forecast by pod.
type fates struct {
	of    *execute.Forecast
	byPod map[types.UID]fate
}

func fatesOf(p *plan.Plan) map[types.UID]fate {
	byPod := map[types.UID]fate{}
	add := func(pods []*cluster.Pod, f fate) {
		for _, pod := range pods {
			byPod[pod.UID] = f
		}
	}
	for _, n := range p.Launch {
		add(n.Pods, fate{launch: n})
	}
	for _, e := range p.Existing {
		add(e.Pods, fate{existing: e.Node})
	}
	for i := range p.Unschedulable {
		add(p.Unschedulable[i].Pods, fate{waiting: &p.Unschedulable[i]})
	}
	return byPod
}

// verdict is a fate in words. A higher rank is more worth telling.
type verdict struct {
	rank   int
	reason string
	ref    view.Ref
}

const stuck = 4

// pending groups the waiting pods by workload, and adds their count to the banner.
func (b *Builder) pending(in Input, v *view.View) []view.Pending {
	if in.Forecast != b.fates.of {
		b.fates = fates{in.Forecast, fatesOf(in.Forecast.Plan)}
	}
	groups := []view.Pending{}
	index, ranks := map[string]int{}, map[string]int{}
	byNode, byPool := map[*cluster.Node]verdict{}, map[string]verdict{}
	for _, pod := range in.Snapshot.Pending() {
		workload := pod.Workload()
		i, known := index[workload]
		if !known {
			i, index[workload] = len(groups), len(groups)
			groups = append(groups, view.Pending{Workload: workload, Requests: pod.Requests, Reason: "being planned"})
		}
		g := &groups[i]
		g.Count, g.Pods, g.Since = g.Count+1, append(g.Pods, pod), timing.Earlier(g.Since, pod.Created)
		var said verdict
		switch f := b.fates.byPod[pod.UID]; {
		case f.waiting != nil:
			said = verdict{rank: stuck, reason: f.waiting.Reason}
		case f.launch != nil:
			if said = byPool[f.launch.Pool]; said.rank == 0 {
				said = awaitsPurchase(in, v, f.launch.Pool)
				byPool[f.launch.Pool] = said
			}
		case f.existing != nil:
			if said = byNode[f.existing]; said.rank == 0 {
				said = awaitsNode(f.existing)
				byNode[f.existing] = said
			}
		}
		if said.rank > ranks[workload] {
			ranks[workload], g.Reason, g.Stuck = said.rank, said.reason, said.rank == stuck
		}
		if said.ref.Name != "" && len(g.ServedBy) < 10 && !slices.Contains(g.ServedBy, said.ref) {
			g.ServedBy = append(g.ServedBy, said.ref)
		}
		v.Banner.Pending, v.Banner.PendingSince = v.Banner.Pending+1, timing.Earlier(v.Banner.PendingSince, pod.Created)
	}
	slices.SortFunc(groups, func(a, b view.Pending) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Workload, b.Workload))
	})
	return groups
}

func awaitsNode(n *cluster.Node) verdict {
	if n.Initialized {
		return verdict{1, "fits on " + n.Name + "; waits for the scheduler", view.Ref{Type: view.NodeRef, Name: n.Name}}
	}
	return verdict{2, "waits for NodeClaim " + n.Claim.Name + " to start", view.Ref{Type: view.ClaimRef, Name: n.Claim.Name}}
}

func awaitsPurchase(in Input, v *view.View, pool string) verdict {
	said := verdict{rank: 3, reason: cmp.Or(karpenterWaits(in, v, pool), "needs a new node in pool "+pool)}
	key := string(apis.ScaleUp) + "/" + pool
	if i := slices.IndexFunc(v.Proposals, func(p *view.Proposal) bool { return p.Key == key && p.Status.Started == nil }); i >= 0 {
		p := v.Proposals[i]
		if said.ref = (view.Ref{Type: view.ProposalRef, Name: p.ID}); !p.Advice {
			said.reason = p.ID + ": " + p.Status.Message
			return said
		}
	}
	if pauses := in.Policy.PausesOf(apis.ScaleUp, pool); len(pauses) > 0 {
		said.reason = gate.DescribePause(pauses[0])
	}
	for i := range in.Forecast.Actions {
		if a := &in.Forecast.Actions[i]; a.Key == key {
			if p, until := execute.Refusal(in.Snapshot, a, in.Policy.Now); p != nil {
				said.reason = p.Name + ": " + p.Status.Message + "; proposed again at " + gate.Clock(until)
			}
		}
	}
	return said
}
