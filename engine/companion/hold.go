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
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/gate"
)

// Hold is what joiner has changed on one NodePool. It is stored in apis.HoldAnnotation.
type Hold struct {
	// ScaleUp is true if limits.cpu was set to 0. CPU is what it was, if anything.
	ScaleUp bool                `json:"scaleUp,omitempty"`
	CPU     *intstr.IntOrString `json:"cpu,omitempty"`
	// Budgets were appended to the pool's own.
	Budgets []karpv1.Budget `json:"budgets,omitempty"`
	// Asked lists the kinds that are held for ask mode rather than for a pause.
	Asked []apis.Kind `json:"asked,omitempty"`
	// Reverted is when something last undid the hold, which joiner then put back.
	Reverted *metav1.Time `json:"reverted,omitempty"`
	Undo     string       `json:"undo,omitempty"`
}

// HoldOf reads a pool's hold. An annotation that cannot be read is an error, never guessed at.
func HoldOf(pool *karpv1.NodePool) (h Hold, err error) {
	if text, ok := pool.Annotations[apis.HoldAnnotation]; ok {
		if err := json.Unmarshal([]byte(text), &h); err != nil {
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

// String names what is held, such as "scale-up, drift".
func (h Hold) String() string {
	var held []string
	if h.ScaleUp {
		held = append(held, string(apis.ScaleUp))
	}
	for _, lever := range levers {
		if slices.ContainsFunc(h.Budgets, func(b karpv1.Budget) bool { return slices.Contains(b.Reasons, lever.reason) }) {
			held = append(held, string(lever.kind))
		}
	}
	return strings.Join(held, ", ")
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

// wanted works out the hold that the policy calls for.
func wanted(pool *karpv1.NodePool, have Hold, policy gate.Policy, asking Asking) (want Hold) {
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
func ownBudgets(pool *karpv1.NodePool, h Hold) (at []int) {
	unmatched := slices.Clone(h.Budgets)
	for i, b := range slices.Backward(pool.Spec.Disruption.Budgets) {
		if j := slices.IndexFunc(unmatched, func(own karpv1.Budget) bool { return equality.Semantic.DeepEqual(own, b) }); j >= 0 {
			at, unmatched = append(at, i), slices.Delete(unmatched, j, j+1)
		}
	}
	return at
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
		for _, at := range ownBudgets(pool, h) {
			own.Spec.Disruption.Budgets = slices.Delete(own.Spec.Disruption.Budgets, at, at+1)
		}
		if h.ScaleUp && zeroCPU(pool) && h.CPU == nil {
			delete(own.Spec.Limits, corev1.ResourceCPU)
		} else if h.ScaleUp && zeroCPU(pool) {
			own.Spec.Limits[corev1.ResourceCPU], _ = resource.ParseQuantity(h.CPU.String()) // if damaged, the limit stays 0
		}
		out.Pools[i] = own
	}
	return out
}
