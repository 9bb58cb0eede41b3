package disrupt

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// The Node conditions that AKS's node problem detector sets.
const (
	preemptionScheduled = "PreemptionScheduled"
	vmEventScheduled    = "VMEventScheduled"
	nodeHealthy         = "kubernetes.azure.com/NodeHealthy"
)

const (
	// spotNotice is the longest that Azure waits after announcing an eviction.
	spotNotice = 30 * time.Second
	// unreadyFor is how long a node may be unready before it is repaired, as in the Azure provider.
	unreadyFor = 10 * time.Minute
)

// Deadline is when Azure takes a spot node back, or zero if it has given no notice.
func Deadline(n *cluster.Node) time.Time {
	if n.Object == nil {
		return time.Time{}
	}
	for i := range n.Object.Status.Conditions {
		c := &n.Object.Status.Conditions[i]
		// The second condition also announces freezes and reboots, which a node survives.
		if c.Status != corev1.ConditionTrue ||
			c.Type != preemptionScheduled && (c.Type != vmEventScheduled || !strings.Contains(c.Message, "Preempt")) {
			continue
		}
		_, text, _ := strings.Cut(c.Message, "Scheduled: ")
		if t, err := time.Parse(time.RFC1123, text[:min(len(text), len(time.RFC1123))]); err == nil {
			return t.UTC()
		}
		return c.LastTransitionTime.Add(spotNotice)
	}
	return time.Time{}
}

// Expires is when a node reaches its claim's expireAfter, or zero if it never does.
func Expires(n *cluster.Node) time.Time {
	if n.Claim == nil || n.Claim.Spec.ExpireAfter.Duration == nil || n.Created.IsZero() {
		return time.Time{}
	}
	return n.Created.Add(*n.Claim.Spec.ExpireAfter.Duration)
}

// expiring reports whether it is time to replace a node for its age. That is a tenth of its
// lifetime ahead, and a day at most, so that budgets can pace nodes that were made together.
func (s *survey) expiring(n *cluster.Node) bool {
	end := Expires(n)
	return !end.IsZero() && s.reached(end.Add(-min(end.Sub(n.Created)/10, 24*time.Hour)))
}

func (s *survey) overdue(n *cluster.Node) bool {
	end := Expires(n)
	return !end.IsZero() && s.reached(end)
}

// sickness says what is wrong with a node that once worked, and from when it calls for repair.
func sickness(n *cluster.Node) (what string, due time.Time) {
	if n.Object == nil || !n.Initialized {
		return "", due
	}
	for i := range n.Object.Status.Conditions {
		switch c := &n.Object.Status.Conditions[i]; {
		case c.Type == nodeHealthy && c.Status == corev1.ConditionFalse:
			return ailment(c), c.LastTransitionTime.Time
		case c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue && !c.LastTransitionTime.IsZero():
			what, due = ailment(c), c.LastTransitionTime.Add(unreadyFor)
		}
	}
	return what, due
}

func ailment(c *corev1.NodeCondition) string {
	text := fmt.Sprintf("condition %s is %s", c.Type, c.Status)
	if c.Reason != "" {
		text += " (" + c.Reason + ")"
	}
	return text
}
