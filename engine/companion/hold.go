package companion

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/gate"
)

// Hold is what joiner has changed on one NodePool. It is stored in apis.HoldAnnotation.
type Hold struct {
	// ScaleUp is true if limits.cpu was set to 0.
	ScaleUp bool `json:"scaleUp,omitempty"`
	Saved
	// Budgets were appended to the pool's own.
	Budgets []karpv1.Budget `json:"budgets,omitempty"`
	// Twins are the pool's own budgets that read the same as one of those, and must not be taken for it.
	Twins []karpv1.Budget `json:"twins,omitempty"`
	// Asked lists the kinds that are held for ask mode rather than for a pause.
	Asked []apis.Kind `json:"asked,omitempty"`
	// Reverted is when something last undid the hold, which joiner then put back.
	Reverted *metav1.Time `json:"reverted,omitempty"`
	Undo     string       `json:"undo,omitempty"`
}

// Saved is what a hold on scale-up has replaced.
type Saved struct {
	// CPU is limits.cpu, spelt as its owner did, if there was one.
	CPU json.RawMessage `json:"cpu,omitempty"`
	// EmptyLimits tells `limits: {}` from none.
	EmptyLimits bool `json:"emptyLimits,omitempty"`
}

func (s Saved) limit() string { return strings.Trim(string(s.CPU), `"`) }

// HoldOf reads a pool's hold. An annotation that cannot be read is an error, never guessed at.
func HoldOf(pool *karpv1.NodePool) (h Hold, err error) {
	if text, ok := pool.Annotations[apis.HoldAnnotation]; ok {
		if err = json.Unmarshal([]byte(text), &h); err == nil && h.CPU != nil {
			_, err = resource.ParseQuantity(h.limit())
		}
		if err != nil {
			return Hold{}, fmt.Errorf("annotation %s of NodePool %s is damaged; check the pool's limits and budgets, then remove it: %w", apis.HoldAnnotation, pool.Name, err)
		}
	}
	return h, nil
}

// Empty reports whether nothing is held.
func (h Hold) Empty() bool { return !h.ScaleUp && len(h.Budgets) == 0 }

func (h Hold) same(o Hold) bool {
	return h.ScaleUp == o.ScaleUp && equality.Semantic.DeepEqual(h.Budgets, o.Budgets) && slices.Equal(h.Asked, o.Asked)
}

// Intact reports whether the pool still carries all of the hold.
func (h Hold) Intact(pool *karpv1.NodePool) bool {
	return (!h.ScaleUp || zeroCPU(pool)) && len(ownBudgets(pool, h)) == len(h.Budgets)
}

// Kinds names what is held at now: a timed budget that has run out holds nothing.
func (h Hold) Kinds(now time.Time) (held []string) {
	if h.ScaleUp {
		held = append(held, string(apis.ScaleUp))
	}
	for _, lever := range levers {
		if slices.ContainsFunc(h.Budgets, func(b karpv1.Budget) bool { return slices.Contains(b.Reasons, lever.reason) && !spent(b, now) }) {
			held = append(held, string(lever.kind))
		}
	}
	return held
}

// spent reports whether one of zeroBudget's schedules lies further back than its duration.
func spent(b karpv1.Budget, now time.Time) bool {
	if b.Schedule == nil {
		return false
	}
	active, err := b.IsActive(at{now: now})
	return err == nil && !active
}

// at is the clock that Karpenter's type asks for.
type at struct {
	clock.RealClock
	now time.Time
}

func (a at) Now() time.Time { return a.now }

// Asked reports whether any pool is held for ask mode.
func Asked(pools []*karpv1.NodePool) bool {
	return slices.ContainsFunc(pools, func(pool *karpv1.NodePool) bool {
		h, _ := HoldOf(pool) // applying the holds reports a damaged one
		return len(h.Asked) > 0
	})
}

var levers = []struct {
	kind   apis.Kind
	reason karpv1.DisruptionReason
}{
	{apis.Empty, karpv1.DisruptionReasonEmpty},
	{apis.Consolidation, karpv1.DisruptionReasonUnderutilized},
	{apis.Drift, karpv1.DisruptionReasonDrifted},
}

// Asking says what becomes of the holds that ask mode needs. They are placed only by a process
// that stays to raise proposals: otherwise pods would wait with nobody to ask.
type Asking int

// The choices.
const (
	LeaveAsked Asking = iota
	HoldAsked
	ReleaseAsked
)

// Wanted works out the hold that the policy calls for.
func Wanted(pool *karpv1.NodePool, have Hold, policy gate.Policy, asking Asking) (want Hold) {
	asked := func(kind apis.Kind) bool {
		holds := policy.Mode(kind, pool.Name) == apis.Ask && (asking == HoldAsked || asking == LeaveAsked && slices.Contains(have.Asked, kind))
		if holds {
			want.Asked = append(want.Asked, kind)
		}
		return holds
	}
	// A static pool takes no CPU limit, and does not grow for pods.
	want.ScaleUp = pool.Spec.Replicas == nil && (asked(apis.ScaleUp) || len(policy.PausesOf(apis.ScaleUp, pool.Name)) > 0)
	for _, lever := range levers {
		budget, held := zeroBudget(policy.PausesOf(lever.kind, pool.Name))
		if asked(lever.kind) {
			budget, held = karpv1.Budget{Nodes: "0"}, true
		}
		if !held {
			continue
		}
		i := slices.IndexFunc(want.Budgets, func(b karpv1.Budget) bool {
			b.Reasons = nil
			return equality.Semantic.DeepEqual(b, budget)
		})
		if i < 0 {
			i, want.Budgets = len(want.Budgets), append(want.Budgets, budget)
		}
		want.Budgets[i].Reasons = append(want.Budgets[i].Reasons, lever.reason)
	}
	return want
}

// zeroBudget covers pauses. If all of them end, so does the budget, with or without joiner:
// its schedule is one minute of the year. That lies an hour back, in case Karpenter's clock is behind.
func zeroBudget(pauses []apis.Pause) (b karpv1.Budget, held bool) {
	b.Nodes = "0"
	if len(pauses) == 0 || slices.ContainsFunc(pauses, func(p apis.Pause) bool { return p.Until == nil }) {
		return b, len(pauses) > 0
	}
	last := slices.MaxFunc(pauses, func(a, b apis.Pause) int { return a.Until.Compare(b.Until.Time) })
	from := last.At.UTC().Add(-time.Hour).Truncate(time.Minute)
	b.Schedule = new(fmt.Sprintf("%d %d %d %d *", from.Minute(), from.Hour(), from.Day(), from.Month()))
	b.Duration = &metav1.Duration{Duration: time.Duration(math.Ceil(last.Until.Sub(from).Minutes())) * time.Minute}
	return b, true
}

func zeroCPU(pool *karpv1.NodePool) bool {
	limit, ok := pool.Spec.Limits[corev1.ResourceCPU]
	return ok && limit.IsZero()
}

// ownBudgets returns where the hold's budgets stand in the pool's list, last first.
func ownBudgets(pool *karpv1.NodePool, h Hold) (places []int) {
	take := func(from *[]karpv1.Budget, b karpv1.Budget) bool {
		j := indexOf(*from, b)
		if j >= 0 {
			*from = slices.Delete(*from, j, j+1)
		}
		return j >= 0
	}
	twins, unmatched := slices.Clone(h.Twins), slices.Clone(h.Budgets)
	var candidates []int
	for i, b := range pool.Spec.Disruption.Budgets {
		if !take(&twins, b) {
			candidates = append(candidates, i)
		}
	}
	for _, i := range slices.Backward(candidates) {
		if take(&unmatched, pool.Spec.Disruption.Budgets[i]) {
			places = append(places, i)
		}
	}
	return places
}

func indexOf(budgets []karpv1.Budget, b karpv1.Budget) int {
	return slices.IndexFunc(budgets, func(o karpv1.Budget) bool { return equality.Semantic.DeepEqual(o, b) })
}

// Unheld returns snap with each pool as its owner wrote it, which is what plans must respect.
func Unheld(snap *cluster.Snapshot) *cluster.Snapshot {
	out := snap
	for i, pool := range snap.Pools {
		h, err := HoldOf(pool)
		if err != nil || h.Empty() {
			continue
		}
		if out == snap {
			out = new(*snap)
			out.Pools = slices.Clone(snap.Pools)
		}
		own := pool.DeepCopy()
		for _, j := range ownBudgets(pool, h) {
			own.Spec.Disruption.Budgets = slices.Delete(own.Spec.Disruption.Budgets, j, j+1)
		}
		if h.ScaleUp && zeroCPU(pool) && h.CPU == nil {
			delete(own.Spec.Limits, corev1.ResourceCPU)
		} else if h.ScaleUp && zeroCPU(pool) {
			own.Spec.Limits[corev1.ResourceCPU] = resource.MustParse(h.limit())
		}
		out.Pools[i] = own
	}
	return out
}
