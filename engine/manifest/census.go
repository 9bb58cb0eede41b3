package manifest

import (
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/go-json-experiment/json"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// census counts the pods that are not terminating by shape, indexed so that thousands of
// selectors do not each scan every pod.
type census struct {
	byOwner map[identity][]*tally
	// byLabel also lists every tally of a namespace, under the empty label.
	byLabel map[label][]*tally
}

type label struct{ namespace, key, value string }

type tally struct {
	*cluster.Shape
	pods, bound, ready int
}

func takeCensus(pods map[podKey]*cluster.Pod) census {
	c := census{map[identity][]*tally{}, map[label][]*tally{}}
	tallies := map[*cluster.Shape]*tally{}
	for _, p := range pods {
		if !p.Deleting.IsZero() {
			continue
		}
		t := tallies[p.Shape]
		if t == nil {
			t = &tally{Shape: p.Shape}
			tallies[p.Shape] = t
			owner, all := identity{p.Owner.Kind, p.Namespace, p.Owner.Name}, label{namespace: p.Namespace}
			c.byOwner[owner], c.byLabel[all] = append(c.byOwner[owner], t), append(c.byLabel[all], t)
			for key, value := range p.Labels {
				at := label{p.Namespace, key, value}
				c.byLabel[at] = append(c.byLabel[at], t)
			}
		}
		t.pods++
		if p.Node != "" {
			t.bound++
		}
		if p.Ready {
			t.ready++
		}
	}
	return c
}

func (c census) selected(namespace string, s *metav1.LabelSelector) (found []*tally) {
	candidates := c.byLabel[label{namespace: namespace}]
	if s == nil || len(candidates) == 0 {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return nil
	}
	for key, value := range s.MatchLabels {
		if fewer := c.byLabel[label{namespace, key, value}]; len(fewer) < len(candidates) {
			candidates = fewer
		}
	}
	for _, t := range candidates {
		if selector.Matches(labels.Set(t.Labels)) {
			found = append(found, t)
		}
	}
	return found
}

// addBudget stores a PodDisruptionBudget, with the status that its controller would give it
// if the file has none.
func (l *loader) addBudget(d *document, pdb *policyv1.PodDisruptionBudget, all census) {
	defer l.state.Put(pdb)
	if _, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err != nil && !d.dumped() {
		l.fail(d.errorf("spec.selector: %v", err))
	}
	if pdb.Spec.MinAvailable != nil && pdb.Spec.MaxUnavailable != nil {
		l.fail(d.errorf("spec has both minAvailable and maxUnavailable; keep one"))
	}
	if hasStatus(d) {
		return
	}
	var expected, healthy, desired int
	for _, t := range all.selected(pdb.Namespace, pdb.Spec.Selector) {
		expected, healthy = expected+t.pods, healthy+t.ready
	}
	var err error
	if least, most := pdb.Spec.MinAvailable, pdb.Spec.MaxUnavailable; least != nil {
		desired, err = intstr.GetScaledValueFromIntOrPercent(least, expected, true)
	} else if most != nil {
		desired, err = intstr.GetScaledValueFromIntOrPercent(most, expected, true)
		desired = max(0, expected-desired)
	}
	if err != nil {
		l.fail(d.errorf("minAvailable and maxUnavailable take a number without quotes, or a percentage"))
	}
	pdb.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: pdb.Generation, ExpectedPods: int32(expected),
		CurrentHealthy: int32(healthy), DesiredHealthy: int32(desired), DisruptionsAllowed: int32(max(0, healthy-desired))}
}

// hasStatus tells a real status from none, and from the zeros that `kubectl create --dry-run` prints.
func hasStatus(d *document) bool {
	var pdb struct {
		Status struct {
			Allowed  *int `json:"disruptionsAllowed"`
			Expected *int `json:"expectedPods"`
		} `json:"status"`
	}
	if json.Unmarshal(d.data, &pdb, lenient) != nil || pdb.Status.Allowed == nil {
		return false
	}
	return *pdb.Status.Allowed > 0 || pdb.Status.Expected == nil || *pdb.Status.Expected > 0
}
