package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// Planner answers questions about one cluster and one catalogue at one moment. It builds each
// index when it is first needed and keeps it, so that a later question costs in proportion to
// the pods that it is about. It is not safe for concurrent use.
type Planner struct {
	Snapshot *cluster.Snapshot
	Catalog  *catalog.Catalog
	Now      time.Time

	geo      *geography
	pools    []*pool
	overlays []*overlay
	offers   []*offer
	extended []corev1.ResourceName
	fleet    *fleet
	ledger   *ledger
	topo     *topology

	choices map[string]*choice
	classes map[string]*class
	meets   map[[2]*class]*class
	menus   map[string]*menu
	scratch []byte
}

// New returns a Planner. It does no work yet.
func New(snap *cluster.Snapshot, cat *catalog.Catalog, now time.Time) *Planner {
	return &Planner{Snapshot: snap, Catalog: cat, Now: now, choices: map[string]*choice{},
		classes: map[string]*class{}, meets: map[[2]*class]*class{}, menus: map[string]*menu{}}
}

// Demand lists the pods that need a node: the pending ones, and those that a drain is about to evict.
func (p *Planner) Demand() []*cluster.Pod {
	pods := p.Snapshot.Pending()
	for _, n := range p.Snapshot.Nodes {
		if !n.Deleting {
			continue
		}
		// A grace period or a deadline ends the drain by force, so then every pod goes.
		forced := n.Claim != nil && (n.Claim.Spec.TerminationGracePeriod != nil || n.Claim.Annotations[karpv1.NodeClaimTerminationTimestampAnnotationKey] != "")
		for _, pod := range n.Movable() {
			if forced || !pod.Deleting.IsZero() || p.evictable(pod) {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}

// evictable is false of a pod that no amount of waiting lets a drain evict.
func (p *Planner) evictable(pod *cluster.Pod) bool {
	budgets := p.Snapshot.PDBsOf(pod.Shape)
	is := func(v *intstr.IntOrString, texts ...string) bool {
		return v != nil && slices.Contains(texts, v.String())
	}
	return !pod.Protected(p.Now) && len(budgets) < 2 && !slices.ContainsFunc(budgets, func(b *cluster.PDB) bool {
		return is(b.Spec.MaxUnavailable, "0", "0%") || is(b.Spec.MinAvailable, "100%")
	})
}

// Price is what a node costs with NodeOverlays applied, or 0 if that is unknown.
func (p *Planner) Price(n *cluster.Node) apis.Price {
	h := p.hostOf(n)
	if h.size == nil || h.size.Price(h.offering.CapacityType) == 0 {
		return h.offering.PricePerHour
	}
	return overlaidPrice(h.size.Price(h.offering.CapacityType), p.overlaysOn(h))
}

// Prepaid reports whether a reservation covers a node. The oldest nodes of a size use it first.
func (p *Planner) Prepaid(n *cluster.Node) bool {
	return len(p.Snapshot.Settings().Prepaid) > 0 && p.accounts().prepaid[n.Name]
}

func (p *Planner) reserved(size string) (count int) {
	if len(p.Snapshot.Supervisions) == 0 {
		return 0
	}
	for _, r := range p.Snapshot.Settings().Prepaid {
		if r.InstanceType == size {
			count += r.Count
		}
	}
	return count
}
