package execute

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
)

// ErrNothingToDo means that what a proposal was for has resolved itself.
var ErrNothingToDo = errors.New("no longer needed")

// notYet means that a proposal is still right but cannot begin a wave now.
type notYet string

func (e notYet) Error() string { return string(e) }

// Requested works out what an operator's request takes now. It serves both the dry run
// and the check before acting, so the two show the same.
func Requested(planner *plan.Planner, kind apis.Kind, req apis.Request, pin apis.Pin) (disrupt.Action, error) {
	if kind != apis.ScaleUp {
		in, _ := disruptInput(planner)
		a, err := disrupt.Simulate(in, kind, req.Nodes, disrupt.Options{Forced: true, Override: req.Override, Pin: pin})
		if c := &a.Change; req.Batch > 0 && req.Batch < len(c.Remove) {
			// Each batch rounds up to whole nodes, so the bound is that of a roll-out.
			c.CeilingPerHour = max(c.CeilingPerHour, (c.PricePerHour+max(c.SavingPerHour, 0))*(1+2*plan.FallbackMargin)).Round()
		}
		return a, err
	}
	if req.Count > 0 {
		capacity, err := planner.Capacity(req.Pool, req.Count, pin, nil)
		if err != nil {
			return disrupt.Action{}, err
		}
		return scaleUpAction(planner, capacity, ""), nil
	}
	return forPods(planner, planner.Demand(), req.Pool, map[string]apis.Pin{req.Pool: pin})
}

// forPods plans for pods and returns what one pool launches, or all if pool is empty.
func forPods(planner *plan.Planner, pods []*cluster.Pod, pool string, pins map[string]apis.Pin) (disrupt.Action, error) {
	result := planDemand(planner, pods, pins)
	if pool != "" {
		result = result.Pool(pool)
	}
	if len(result.Launch) == 0 {
		return disrupt.Action{}, ErrNothingToDo
	}
	return scaleUpAction(planner, result, ""), nil
}

// nextStep works out afresh what p should launch and remove now.
func nextStep(planner *plan.Planner, p *apis.Proposal) (disrupt.Action, error) {
	if p.Spec.Kind == apis.ScaleUp {
		return nextScaleUp(planner, p)
	}
	in, _ := disruptInput(planner)
	nodes := slices.DeleteFunc(names(p.Spec.Change.Remove), func(name string) bool {
		n := planner.Snapshot.Node(name)
		return n == nil || n.Deleting || slices.Contains(p.Status.Removed, name)
	})
	free := slices.DeleteFunc(slices.Clone(nodes), func(name string) bool { return in.Consuming[name] })
	switch {
	case len(nodes) == 0:
		return disrupt.Action{}, ErrNothingToDo
	case len(free) == 0:
		return disrupt.Action{}, notYet("another proposal is removing its nodes")
	case paced(p.Spec.Kind):
		wave, why, done := disrupt.NextWave(in, p.Spec.Kind, free, gate.Forced(p))
		if done && why != "" {
			return disrupt.Action{}, errors.New(why)
		} else if done {
			return disrupt.Action{}, ErrNothingToDo
		} else if len(wave) == 0 {
			return disrupt.Action{}, notYet(why)
		}
		free = wave
	case p.Spec.Request != nil && p.Spec.Request.Batch > 0:
		free = free[:min(len(free), p.Spec.Request.Batch)]
	}
	a, err := disrupt.Simulate(in, p.Spec.Kind, free, options(p))
	if errors.Is(err, disrupt.ErrBlocked) {
		err = notYet(err.Error())
	}
	return a, err
}

func options(p *apis.Proposal) disrupt.Options {
	return disrupt.Options{Forced: gate.Forced(p), Override: p.Spec.Request != nil && p.Spec.Request.Override, Pin: pinOf(p)}
}

func pinOf(p *apis.Proposal) apis.Pin { return *cmp.Or(p.Spec.Pin, &apis.Pin{}) }

func nextScaleUp(planner *plan.Planner, p *apis.Proposal) (disrupt.Action, error) {
	var pool string
	var pins map[string]apis.Pin
	if req := p.Spec.Request; req != nil && req.Count > 0 {
		rest := *req
		if rest.Count -= len(made(planner.Snapshot, p)); rest.Count <= 0 {
			return disrupt.Action{}, ErrNothingToDo
		}
		return Requested(planner, apis.ScaleUp, rest, pinOf(p))
	} else if req != nil {
		pool, pins = req.Pool, map[string]apis.Pin{req.Pool: pinOf(p)}
	} else if len(p.Spec.Pools) > 0 {
		pool = p.Spec.Pools[0]
	}
	demand, approved := planner.Demand(), &p.Spec.Change
	all, err := forPods(planner, demand, pool, pins)
	if err != nil || gate.Standing(p) == nil || approved.Newest == nil || gate.Uncovered(approved, &all.Change) == "" {
		return all, err
	}
	// More pods have come since the approval. Serve those that it was for, so that a growing
	// backlog can be approved at all; the newcomers get a proposal of their own.
	shown := slices.DeleteFunc(slices.Clone(demand), func(pod *cluster.Pod) bool { return pod.Created.After(approved.Newest.Time) })
	if part, err := forPods(planner, shown, pool, pins); err == nil && gate.Uncovered(approved, &part.Change) == "" {
		return part, nil
	}
	return all, nil
}

// inWaves reports whether p's plan is a total that several waves spend.
func inWaves(p *apis.Proposal) bool {
	return paced(p.Spec.Kind) || p.Spec.Request != nil && p.Spec.Request.Batch > 0
}

// beyond says how a goes past what p shows, or is empty if it does not.
func beyond(p *apis.Proposal, a *disrupt.Action) string {
	if !inWaves(p) {
		// A replacement that outlived a roll-back has used up its share of the approval.
		return gate.Uncovered(&p.Spec.Change, &apis.Change{Remove: a.Change.Remove, PricePerHour: a.Change.PricePerHour + p.Status.SpentPerHour})
	}
	if total, ceiling := p.Status.SpentPerHour+a.Plan.PricePerHour, gate.Ceiling(&p.Spec.Change); total.Exceeds(ceiling) {
		return fmt.Sprintf("its new nodes would come to %s, and at most %s was approved", total, ceiling)
	}
	return ""
}

func dearest(price apis.Price, fallbacks []apis.Offering) apis.Price {
	for _, o := range fallbacks {
		price = max(price, o.PricePerHour)
	}
	return price
}

// keepWithin drops the fallbacks that could take the launches above ceiling.
func keepWithin(launch []*plan.Node, ceiling apis.Price) {
	var price, worst apis.Price
	for _, n := range launch {
		price, worst = price+n.PricePerHour, worst+dearest(n.PricePerHour, n.Fallbacks)
	}
	if !worst.Exceeds(ceiling) {
		return
	}
	for _, n := range launch {
		n.Fallbacks = slices.DeleteFunc(slices.Clone(n.Fallbacks), func(o apis.Offering) bool {
			return o.PricePerHour > n.PricePerHour && o.PricePerHour*price > n.PricePerHour*ceiling
		})
	}
}
