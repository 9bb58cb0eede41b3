package disrupt

import (
	"maps"
	"slices"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/words"
)

// Guards lists what would stop a node's drain: do-not-disrupt, a PodDisruptionBudget that
// allows no disruption, and a pod under two of them.
func Guards(snap *cluster.Snapshot, node *cluster.Node, now time.Time) (out []string) {
	for _, g := range newWarden(snap, now).guards(node) {
		out = append(out, g.text)
	}
	return out
}

// PodGuards is Guards for a drain that has begun, which a mark on the node itself no longer stops.
func PodGuards(snap *cluster.Snapshot, node *cluster.Node, now time.Time) (out []string) {
	for _, g := range newWarden(snap, now).guards(node) {
		if g.source != nodeAnnotation {
			out = append(out, g.text)
		}
	}
	return out
}

type guard struct {
	refusal
	source guardSource
	// until is when a timed do-not-disrupt ends.
	until time.Time
}

type guardSource int

const (
	nodeAnnotation guardSource = iota
	podAnnotation
	podBudget
)

// warden finds guards. It matches the selectors once for each shape, not for each pod.
type warden struct {
	snap *cluster.Snapshot
	now  time.Time
	pdbs map[*cluster.Shape][]*cluster.PDB
}

func newWarden(snap *cluster.Snapshot, now time.Time) *warden {
	return &warden{snap, now, map[*cluster.Shape][]*cluster.PDB{}}
}

// covering lists the PodDisruptionBudgets that have a say in the pod's eviction.
func (w *warden) covering(p *cluster.Pod) []*cluster.PDB {
	if len(w.snap.PDBs) == 0 || !p.Deleting.IsZero() {
		return nil
	}
	found, ok := w.pdbs[p.Shape]
	if !ok {
		// A drain leaves static pods alone, and those that would come straight back.
		if !p.Static() && !p.Tolerates(&karpv1.DisruptedNoScheduleTaint) {
			found = w.snap.PDBsOf(p.Shape)
		}
		w.pdbs[p.Shape] = found
	}
	if len(found) == 1 && !p.Ready {
		if policy := found[0].Spec.UnhealthyPodEvictionPolicy; policy != nil && *policy == policyv1.AlwaysAllow {
			return nil
		}
	}
	return found
}

func (w *warden) guards(n *cluster.Node) (out []guard) {
	add := func(source guardSource, r *refusal, until time.Time) {
		out = append(out, guard{*r, source, until})
	}
	// A shield is joiner's own mark, meant for Karpenter.
	if n.Object != nil && n.Object.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" && n.Object.Annotations[apis.ShieldAnnotation] == "" ||
		n.Object == nil && n.Claim.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" {
		add(nodeAnnotation, invalid("the node has the annotation %s", karpv1.DoNotDisruptAnnotationKey), time.Time{})
	}
	var spent []*cluster.PDB
	held := map[*cluster.PDB][]string{}
	for _, p := range n.Pods {
		if p.Protected(w.now) {
			r, until := invalid("pod %s has the annotation %s", p.ID(), karpv1.DoNotDisruptAnnotationKey), time.Time{}
			if d, err := time.ParseDuration(p.DoNotDisrupt); err == nil && !p.Started.IsZero() {
				until = p.Started.Add(d)
				r.text += " until " + stamp(until)
			}
			add(podAnnotation, r, until)
		}
		switch pdbs := w.covering(p); {
		case len(pdbs) > 1:
			var ids []string
			for _, b := range pdbs {
				ids = append(ids, pdbID(b))
			}
			add(podBudget, invalid("pod %s is under more than one PodDisruptionBudget (%s), so Kubernetes refuses to evict it",
				p.ID(), strings.Join(ids, ", ")), time.Time{})
		case len(pdbs) == 1 && pdbs[0].Status.DisruptionsAllowed <= 0:
			if held[pdbs[0]] == nil {
				spent = append(spent, pdbs[0])
			}
			held[pdbs[0]] = append(held[pdbs[0]], p.ID())
		}
	}
	for _, b := range spent {
		r := invalid("PodDisruptionBudget %s allows no disruption of pod %s", pdbID(b), words.Some(held[b], 1))
		r.passing = recovering(b)
		add(podBudget, r, time.Time{})
	}
	return out
}

// recovering reports whether a PodDisruptionBudget that allows nothing will allow something
// once its pods are healthy, or once its controller has caught up.
func recovering(b *cluster.PDB) bool {
	s := b.Status
	return s.ObservedGeneration < b.Generation || s.ExpectedPods > s.DesiredHealthy && s.CurrentHealthy < s.ExpectedPods
}

func pdbID(b *cluster.PDB) string { return b.Namespace + "/" + b.Name }

// load counts the pods on nodes that each PodDisruptionBudget covers.
func (w *warden) load(nodes ...*cluster.Node) map[*cluster.PDB]int32 {
	pods := map[*cluster.PDB]int32{}
	for _, n := range nodes {
		for _, p := range n.Pods {
			for _, b := range w.covering(p) {
				pods[b]++
			}
		}
	}
	return pods
}

// ration keeps nodes from being drained together to no purpose, or to a workload's harm.
// One node may hold more of a budget's pods than it allows, since its drain evicts them in turn.
type ration struct {
	s *survey
	// evicting counts the pods that are already to be evicted, by budget and by workload.
	evicting map[*cluster.PDB]int32
	down     map[workload]int
	// turns is how many times over a budget may be asked for what it allows at once.
	turns int32
}

// newRation starts from the nodes that are on their way out.
func (s *survey) newRation() *ration {
	r := &ration{s, map[*cluster.PDB]int32{}, map[workload]int{}, 1}
	r.take(s.departing...)
	return r
}

// moveTurns lets the nodes of one consolidation queue at a PodDisruptionBudget, which still
// holds for each eviction. A few turns cost less time than booting a replacement for each node.
const moveTurns = 4

// forMove returns a copy for choosing the nodes of one consolidation.
func (r *ration) forMove() *ration {
	return &ration{r.s, maps.Clone(r.evicting), maps.Clone(r.down), moveTurns}
}

// check says why nodes should wait for those already taken.
func (r *ration) check(nodes ...*cluster.Node) *refusal {
	for _, n := range nodes {
		for _, p := range n.Pods {
			for _, b := range r.s.covering(p) {
				if taken := r.evicting[b]; taken > 0 && taken >= r.turns*b.Status.DisruptionsAllowed {
					return blocked("PodDisruptionBudget %s is taken up by nodes that go first", pdbID(b))
				}
			}
		}
	}
	var dark []string
	for w, here := range replicasOn(nodes) {
		if down := r.down[w]; down > 0 && down+here >= r.s.replicas()[w] {
			dark = append(dark, w.String())
		}
	}
	if dark != nil {
		return blocked("it holds the last replicas of %s while other nodes go first", slices.Min(dark))
	}
	return nil
}

func (r *ration) take(nodes ...*cluster.Node) {
	for b, pods := range r.s.load(nodes...) {
		r.evicting[b] += pods
	}
	for w, pods := range replicasOn(nodes) {
		r.down[w] += pods
	}
}
