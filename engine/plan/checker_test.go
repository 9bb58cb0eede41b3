package plan_test

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// The checker builds the cluster that a plan would leave and tests the hard rules on it. It shares
// no code with the planner: selectors go through Kubernetes' own matcher, and nothing is indexed.

// machine is a node after the plan. added is the pods that the plan put there.
type machine struct {
	name           string
	labels         map[string]string
	taints         []corev1.Taint
	room, capacity cluster.Resources
	disks          int
	pods, added    []*cluster.Pod
	ports          []corev1.ContainerPort
}

func (m *machine) suits(s *cluster.Shape) bool {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: s.NodeSelector, Affinity: s.Affinity}}
	ok, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.name, Labels: m.labels}})
	return ok
}

func (m *machine) tolerated(s *cluster.Shape) bool {
	return !slices.ContainsFunc(m.taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule && !s.Tolerates(&t) })
}

// machine returns the node that an offering gives in a pool, or nil if the pool does not allow it.
func (w *world) machine(name string, pool *karpv1.NodePool, o apis.Offering, open map[string]string) *machine {
	size, class := w.cat.Size(o.InstanceType), w.Snapshot().Classes.Get("default")
	m := &machine{name: name, labels: w.cat.Labels(size, class, o.Zone, o.CapacityType), taints: pool.Spec.Template.Spec.Taints, disks: size.MaxDataDisks}
	maps.Copy(m.labels, pool.Spec.Template.Labels)
	maps.Copy(m.labels, open)
	m.labels[hostKey], m.labels[karpv1.NodePoolLabelKey], m.labels[aks.LabelDiskZone] = name, pool.Name, o.Zone
	for _, r := range pool.Spec.Template.Spec.Requirements {
		if !m.suits(cluster.ShapeOf(template("pool", "", requires(term(r.Key, r.Operator, r.Values...))))) {
			return nil
		}
	}
	m.capacity, m.room = w.cat.Resources(size, class)
	for _, o := range w.Snapshot().Overlays {
		m.room = m.room.Add(cluster.ResourcesOf(o.Spec.Capacity))
	}
	w.addDaemons(m)
	return m
}

func (w *world) addDaemons(m *machine) {
	for _, d := range w.Snapshot().Daemons {
		if m.suits(d) && m.tolerated(d) {
			m.room, m.ports = m.room.Sub(d.Requests), append(m.ports, d.HostPorts...)
		}
	}
}

// withPlan adds the plan to a failure.
type withPlan struct {
	tester
	plan *plan.Plan
}

func (t withPlan) Fatalf(format string, args ...any) {
	t.tester.Fatalf("%s, in\n%s", fmt.Sprintf(format, args...), layout(t.plan))
}

// check also passes the plan with every node on its last fallback.
func (w *world) check(req plan.Request, got *plan.Plan) {
	w.Helper()
	defer func(t tester) { w.tester = t }(w.tester)
	w.tester = withPlan{w.tester, got}
	seen := map[*cluster.Pod]int{}
	note := func(pods []*cluster.Pod) {
		for _, p := range pods {
			seen[p]++
		}
	}
	var total apis.Price
	for _, n := range got.Launch {
		note(n.Pods)
		total += n.PricePerHour
	}
	for _, e := range got.Existing {
		note(e.Pods)
	}
	for _, u := range got.Unschedulable {
		if note(u.Pods); u.Reason == "" {
			w.Fatalf("%s waits without a reason", u.Pods[0].ID())
		}
	}
	if len(seen) != len(req.Pods) || slices.ContainsFunc(req.Pods, func(p *cluster.Pod) bool { return seen[p] != 1 }) {
		w.Fatalf("not every pod appears once")
	}
	if total.Round() != got.PricePerHour || got.LowerBound > got.PricePerHour {
		w.Fatalf("price %v, sum %v, lower bound %v", got.PricePerHour, total, got.LowerBound)
	}
	for _, fallen := range []bool{false, true} {
		machines := w.after(req, got, fallen)
		for _, m := range machines {
			if len(m.added) > 0 {
				w.checkNode(m)
			}
		}
		w.checkLimits(machines)
		w.checkTopology(machines)
	}
}

func (w *world) after(req plan.Request, got *plan.Plan, fallen bool) (machines []*machine) {
	snap := w.Snapshot()
	for _, n := range snap.Nodes {
		m := &machine{name: n.Name, labels: maps.Clone(n.Labels), taints: n.Taints, room: n.Allocatable, capacity: n.Capacity}
		if n.Launched() {
			m.disks, m.labels[aks.LabelDiskZone] = w.cat.Size(n.InstanceType()).MaxDataDisks, n.Zone()
			w.addDaemons(m)
		} else {
			m = w.machine(n.Name, snap.Pools.Get(n.Pool), w.cat.OfferingOf(n), n.Labels)
		}
		for _, e := range got.Existing {
			if e.Node == n {
				m.added = e.Pods
			}
		}
		gone := slices.Contains(req.Remove, n)
		if (gone || n.Leaving) && m.added != nil {
			w.Fatalf("pods go to %s, which is leaving", n.Name)
		}
		if !gone && !n.Deleting {
			m.pods = append(slices.DeleteFunc(slices.Clone(n.Pods), func(p *cluster.Pod) bool { return slices.Contains(req.Pods, p) }), m.added...)
			machines = append(machines, m)
		}
	}
	for i, n := range got.Launch {
		o := n.Offering
		if fallen && len(n.Fallbacks) > 0 {
			o = n.Fallbacks[len(n.Fallbacks)-1]
		}
		m := w.machine(fmt.Sprint("new-", i), snap.Pools.Get(n.Pool), o, n.Labels)
		if m == nil || len(n.Pods) == 0 || w.cat.Blocked(w.cat.Size(o.InstanceType), o.Zone, o.CapacityType, now) != nil {
			w.Fatalf("pool %s must not launch %v for %d pods", n.Pool, o, len(n.Pods))
			continue
		}
		m.pods, m.added = n.Pods, n.Pods
		machines = append(machines, m)
	}
	return machines
}

func (w *world) checkNode(m *machine) {
	var used cluster.Resources
	disks, ports := 0, slices.Clone(m.ports)
	for _, p := range m.pods {
		used, disks, ports = used.Add(p.Requests), disks+len(p.Claims), append(ports, p.HostPorts...)
	}
	if !used.Fits(m.room) || disks > m.disks {
		w.Fatalf("%s holds %v and %d disks in %v and %d", m.name, used, disks, m.room, m.disks)
	}
	for _, p := range m.added {
		if !m.suits(p.Shape) || !m.tolerated(p.Shape) {
			w.Fatalf("%s may not run on %s", p.ID(), m.name)
		}
		if len(p.HostPorts) > 0 && slices.Contains(ports[slices.Index(ports, p.HostPorts[0])+1:], p.HostPorts[0]) {
			w.Fatalf("%s shares a host port on %s", p.ID(), m.name)
		}
		for _, claim := range p.Claims {
			if pv := w.Snapshot().Volumes.Get(claim); pv != nil && !m.suits(cluster.ShapeOf(template("pv", "", requires(pv.Spec.NodeAffinity.Required.NodeSelectorTerms...)))) {
				w.Fatalf("%s cannot reach its volume from %s", p.ID(), m.name)
			}
		}
	}
}

func (w *world) checkLimits(machines []*machine) {
	for _, pool := range w.Snapshot().Pools {
		used, grew := map[corev1.ResourceName]int64{}, false
		for _, m := range machines {
			if m.labels[karpv1.NodePoolLabelKey] == pool.Name {
				used["nodes"]++
				used["cpu"] += m.capacity.MilliCPU / 1000
				grew = grew || w.Snapshot().Node(m.name) == nil
			}
		}
		for name, limit := range pool.Spec.Limits {
			if grew && used[name] > limit.Value() {
				w.Fatalf("pool %s has %d %s, over its limit of %s", pool.Name, used[name], name, &limit)
			}
		}
	}
}

// census counts the pods of an app by the value of key on their machine.
func census(machines []*machine, selector *metav1.LabelSelector, key string, counts func(*machine) bool) map[string]int {
	found := map[string]int{}
	for _, m := range machines {
		for _, p := range m.pods {
			if value, ok := m.labels[key]; ok && p.Labels["app"] == selector.MatchLabels["app"] && counts(m) {
				found[value]++
			}
		}
	}
	return found
}

func (w *world) checkTopology(machines []*machine) {
	everywhere := func(*machine) bool { return true }
	checked := map[*cluster.Shape]bool{}
	for _, m := range machines {
		for _, p := range m.pods {
			added := slices.Contains(m.added, p)
			if added && !checked[p.Shape] {
				checked[p.Shape] = true
				w.checkSpread(machines, p.Shape)
			}
			if p.Affinity == nil {
				continue
			}
			for _, t := range p.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
				for _, other := range machines {
					company := other.added
					if added {
						company = other.pods
					}
					if other.labels[t.TopologyKey] == m.labels[t.TopologyKey] && slices.ContainsFunc(company, func(o *cluster.Pod) bool {
						return o != p && o.Labels["app"] == t.LabelSelector.MatchLabels["app"]
					}) {
						w.Fatalf("%s on %s has company on %s that it avoids", p.ID(), m.name, other.name)
					}
				}
			}
			for _, t := range p.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
				found, self := census(machines, t.LabelSelector, t.TopologyKey, everywhere), p.Labels["app"] == t.LabelSelector.MatchLabels["app"]
				if here := found[m.labels[t.TopologyKey]]; added && (here == 0 || self && here == 1 && len(found) > 1) {
					w.Fatalf("%s on %s lacks the company that it needs", p.ID(), m.name)
				}
			}
		}
	}
}

// checkSpread measures skew as the scheduler does, over the domains that have a node for the pods.
func (w *world) checkSpread(machines []*machine, s *cluster.Shape) {
	for _, c := range s.Spread {
		if c.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		counts, least := census(machines, c.LabelSelector, c.TopologyKey, func(m *machine) bool { return m.suits(s) }), math.MaxInt
		for _, m := range machines {
			if value, ok := m.labels[c.TopologyKey]; ok && value != aks.NoZone && m.suits(s) && m.tolerated(s) {
				least = min(least, counts[value])
			}
		}
		if c.TopologyKey == hostKey {
			least = 0
		}
		for _, m := range machines {
			value, ok := m.labels[c.TopologyKey]
			if slices.ContainsFunc(m.added, func(p *cluster.Pod) bool { return p.Shape == s }) && (!ok || counts[value]-least > int(c.MaxSkew)) {
				w.Fatalf("%s is spread %v over %s, with the least at %d\n%s", s.Owner.Name, counts, c.TopologyKey, least, w.json(s))
			}
		}
	}
}
