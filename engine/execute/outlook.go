package execute

import (
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/timing"
)

// Forecast is what the waiting pods need.
type Forecast struct {
	Snapshot *cluster.Snapshot
	Plan     *plan.Plan
	// Actions holds one scale-up for each pool that launches.
	Actions []disrupt.Action
}

// Survey is which nodes should go.
type Survey struct {
	Snapshot *cluster.Snapshot
	disrupt.Result
	// PoolProblems says for each pool that cannot launch why not.
	PoolProblems map[string]string
}

// Outlook holds the newest Forecast and Survey. Every process works them out, to explain the
// cluster; only the Lease holder makes proposals of them. Its zero value is ready to use.
type Outlook struct {
	mu       sync.Mutex
	forecast *Forecast
	survey   *Survey
	updated  chan struct{}
}

// Get returns both; either is nil until its first pass.
func (o *Outlook) Get() (*Forecast, *Survey) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.forecast, o.survey
}

// Set replaces those that are not nil.
func (o *Outlook) Set(f *Forecast, s *Survey) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if f != nil {
		o.forecast = f
	}
	if s != nil {
		o.survey = s
	}
	if o.updated != nil {
		close(o.updated)
		o.updated = nil
	}
}

// Updated returns a channel that closes at the next Set.
func (o *Outlook) Updated() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.updated == nil {
		o.updated = make(chan struct{})
	}
	return o.updated
}

// Foresee plans for every pod that waits, and for the static pools.
func Foresee(planner *plan.Planner) *Forecast {
	f := &Forecast{Snapshot: planner.Snapshot, Plan: planDemand(planner, planner.Demand(), nil)}
	for _, pool := range planner.Snapshot.Pools {
		if part := f.Plan.Pool(pool.Name); len(part.Launch) > 0 {
			f.Actions = append(f.Actions, scaleUpAction(planner, part, string(apis.ScaleUp)+"/"+pool.Name))
		}
	}
	return f
}

// planDemand honours the sizes that operators have chosen for waiting scale-ups, and pins over those.
func planDemand(planner *plan.Planner, pods []*cluster.Pod, over map[string]apis.Pin) *plan.Plan {
	pins := map[string]apis.Pin{}
	for _, p := range planner.Snapshot.Proposals {
		if p.Spec.Kind == apis.ScaleUp && p.Spec.Pin != nil && p.Spec.Request == nil && unstarted(p) && len(p.Spec.Pools) == 1 {
			pins[p.Spec.Pools[0]] = *p.Spec.Pin
		}
	}
	if over != nil {
		pins = over
	}
	result := planner.Solve(plan.Request{Pods: pods, Pins: pins})
	static := planner.Static()
	result.Launch, result.PricePerHour = append(result.Launch, static.Launch...), result.PricePerHour+static.PricePerHour
	return result
}

func scaleUpAction(planner *plan.Planner, part *plan.Plan, key string) disrupt.Action {
	a := disrupt.Action{Kind: apis.ScaleUp, Key: key, Plan: part, Change: planner.Describe(part)}
	var newest time.Time
	for _, n := range part.Launch {
		if !slices.Contains(a.Pools, n.Pool) {
			a.Pools = append(a.Pools, n.Pool)
		}
		for _, pod := range n.Pods {
			if pod.Created.After(newest) {
				newest = pod.Created
			}
		}
	}
	if !newest.IsZero() {
		a.Change.Newest = &metav1.Time{Time: newest}
	}
	return a
}

// Inspect makes a full disruption pass.
func Inspect(planner *plan.Planner) *Survey {
	in, ends := disruptInput(planner)
	s := &Survey{Snapshot: planner.Snapshot, Result: disrupt.Find(in), PoolProblems: map[string]string{}}
	s.Again = timing.Earlier(s.Again, ends)
	for _, pool := range planner.Snapshot.Pools {
		s.PoolProblems[pool.Name] = planner.PoolProblem(pool.Name)
	}
	return s
}

// How long an answer or a failure keeps the same proposal from coming back.
const (
	quietAfterScaleUp = 10 * time.Minute
	quietAfterRemoval = time.Hour
	quietAfterRollOut = 24 * time.Hour
	quietAfterFailure = 15 * time.Minute
	quietAfterRefusal = time.Minute
	// longestQuietAfterFailure bounds the wait of a consolidation that keeps failing.
	longestQuietAfterFailure = 16 * time.Hour
	// cautionFor is how long a failed expiry or repair makes the next one ask, whatever the mode.
	// Drift is never urgent, so after a failure it asks until an operator has answered.
	cautionFor = 6 * time.Hour
)

// disruptInput tells the disruption pass what proposals have claimed or ruled out,
// and returns when the first of those rulings ends.
func disruptInput(planner *plan.Planner) (in disrupt.Input, ends time.Time) {
	in = disrupt.Input{Planner: planner, Held: map[string]string{}, Spared: map[string]string{}, Consuming: map[string]bool{},
		Prefer: map[string][]string{}, Pins: map[string]apis.Pin{}, Paused: map[apis.Scope]bool{}}
	snap := planner.Snapshot
	policy := gate.Policy{SupervisionSpec: snap.Settings(), Now: planner.Now}
	for _, pool := range snap.Pools {
		for _, kind := range apis.Kinds {
			in.Paused[apis.Scope{Kind: kind, Pool: pool.Name}] = len(policy.PausesOf(kind, pool.Name)) > 0
		}
	}
	ends = policy.NextChange()
	for _, n := range snap.Nodes {
		if n.Pool != "" && n.Claim == nil {
			in.Held[n.Name] = "it has no NodeClaim, so its VM is not joiner's to remove"
		}
	}
	for _, p := range snap.Proposals {
		switch {
		case p.Status.Wave != nil:
			for _, name := range p.Status.Wave.Nodes {
				in.Held[name], in.Consuming[name] = "proposal "+p.Name+" is removing it", true
			}
			for _, n := range made(snap, p) {
				in.Held[n.Name] = "proposal " + p.Name + " has just launched it"
			}
		case unstarted(p) && p.Spec.Request == nil:
			in.Prefer[p.Spec.Key] = names(p.Spec.Change.Remove)
			if p.Spec.Pin != nil {
				in.Pins[p.Spec.Key] = *p.Spec.Pin
			}
		case p.Spec.Kind == apis.Empty || p.Spec.Kind == apis.Consolidation:
			until := quietUntil(snap, p)
			if !planner.Now.Before(until) {
				continue
			}
			ends = timing.Earlier(ends, until)
			for _, name := range names(p.Spec.Change.Remove) {
				in.Spared[name] = fmt.Sprintf("left alone until %s after %s: %s", gate.Clock(until), p.Name, p.Status.Message)
			}
		}
	}
	return in, ends
}

// quietUntil is when a finished proposal stops keeping its like away, or zero.
func quietUntil(snap *cluster.Snapshot, p *apis.Proposal) time.Time {
	kind, quiet := p.Spec.Kind, quietAfterRemoval
	switch {
	case p.Status.Phase == apis.Failed && kind == apis.Consolidation: // each attempt may launch a replacement in vain
		quiet = timing.Fourfold(quietAfterFailure, longestQuietAfterFailure, failures(snap, p.Spec.Key))
	case p.Status.Phase == apis.Failed && kind == apis.Empty:
		quiet = quietAfterFailure
	case unmade(p):
		quiet = quietAfterRefusal
	case p.Status.Phase != apis.Rejected:
		return time.Time{}
	case kind == apis.ScaleUp:
		quiet = quietAfterScaleUp
	case kind == apis.Drift || kind == apis.Expiry:
		quiet = quietAfterRollOut
	}
	return gate.Ended(p).Add(quiet)
}

func failures(snap *cluster.Snapshot, key string) (count int) {
	for _, p := range snap.Proposals {
		if key != "" && p.Spec.Key == key && p.Status.Phase == apis.Failed { // forced ones have no key
			count++
		}
	}
	return count
}

// Refusal returns the rejection, or the API server's refusal, that keeps an action from being proposed at now, and until when.
// Other pods, or a further node, make it a new question.
func Refusal(snap *cluster.Snapshot, a *disrupt.Action, now time.Time) (*apis.Proposal, time.Time) {
	for _, p := range snap.Proposals {
		if p.Spec.Key != a.Key || p.Status.Phase != apis.Rejected && !unmade(p) {
			continue
		}
		if until := quietUntil(snap, p); now.Before(until) {
			rejected := p.Spec.Change
			if unmade(p) || a.Kind == apis.ScaleUp && rejected.Fingerprint == a.Change.Fingerprint ||
				a.Kind != apis.ScaleUp && gate.Uncovered(&rejected, &apis.Change{Remove: a.Change.Remove}) == "" {
				return p, until
			}
		}
	}
	return nil, time.Time{}
}

func unstarted(p *apis.Proposal) bool { return p.Status.Started == nil && !p.Status.Phase.Finished() }

// paced reports whether a kind goes in waves that disrupt.NextWave picks.
func paced(kind apis.Kind) bool {
	return kind == apis.Drift || kind == apis.Expiry || kind == apis.Repair
}

func names(nodes []apis.Leaving) (out []string) {
	for _, n := range nodes {
		out = append(out, n.Node)
	}
	return out
}

func lastFinished(snap *cluster.Snapshot, key string) (last *apis.Proposal) {
	for _, p := range snap.Proposals {
		if key != "" && p.Spec.Key == key && p.Status.Phase.Finished() && p.Status.Started != nil &&
			(last == nil || gate.Ended(p).After(gate.Ended(last))) {
			last = p
		}
	}
	return last
}
