package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
	"github.com/joiner-aks/joiner/engine/words"
)

// sieve passes every size through one pool's filters, and notes where each falls out.
type sieve struct {
	*Planner
	pool  *pool
	sizes []sifted
	steps []apis.FunnelStep
	// requests is what the pods take, without the daemons.
	requests cluster.Resources
}

type sifted struct {
	size *catalog.Size
	// where is the places that the size has left, or had before it was lost; options are its offers there.
	where   places
	options []option
	// lost is empty while the size is in; passed counts the filters that it got through.
	lost   string
	passed int
}

// filter keeps each size in the places that test returns. A step that drops no size is not recorded.
func (s *sieve) filter(reason, detail string, test func(*sifted) (places, string)) {
	left, dropped := 0, false
	for i := range s.sizes {
		z := &s.sizes[i]
		if z.lost != "" {
			continue
		}
		if where, lost := test(z); z.where&where == 0 {
			z.lost, dropped = lost, true
		} else {
			z.where &= where
			z.options = slices.DeleteFunc(z.options, func(o option) bool { return o.where&z.where == 0 })
			z.passed++
			left++
		}
	}
	if dropped {
		s.steps = append(s.steps, apis.FunnelStep{Reason: reason, Detail: detail, Left: left})
	}
}

// filterOffers keeps each offer in the places that test returns. lost words the fate of a size's best offer.
func (s *sieve) filterOffers(reason, detail string, test func(option) places, lost func(option) string) {
	s.filter(reason, detail, func(z *sifted) (where places, why string) {
		for _, o := range z.options {
			where |= test(o) & o.where & z.where
		}
		if where == 0 {
			why = lost(option{z.options[0].offer, z.options[0].where & z.where})
		}
		return where, why
	})
}

// siftPool applies what the pool and its class require.
func (p *Planner) siftPool(pl *pool) *sieve {
	geo := p.geography()
	s := &sieve{Planner: p, pool: pl, sizes: make([]sifted, len(p.Catalog.Sizes))}
	index := make(map[*catalog.Size]*sifted, len(s.sizes))
	for i, size := range p.Catalog.Sizes {
		s.sizes[i] = sifted{size: size, where: geo.all}
		index[size] = &s.sizes[i]
	}
	for _, o := range p.offerList() {
		if o.pool == pl && !o.prepaid {
			index[o.size].options = append(index[o.size].options, option{o, o.places})
		}
	}
	s.steps = []apis.FunnelStep{{Reason: "Catalog", Detail: "sizes in " + p.Catalog.Region, Left: len(s.sizes)}}
	s.filter("Priced", "with a known price", func(z *sifted) (places, string) { return geo.offered(z.size), "has no known price" })
	s.filter("NodeClass", "that the node class can use", func(z *sifted) (places, string) {
		unfit := z.size.Unfit(pl.class)
		return keepIf(unfit == ""), unfit
	})
	for i, r := range pl.requirements {
		term := []requirement{r}
		if slices.Contains(pl.open, r.key) {
			term = slices.DeleteFunc(slices.Clone(pl.requirements[:i+1]), func(o requirement) bool { return o.key != r.key })
		}
		fs, lost := p.compileAll(pl, selection{term}), "the pool requires "+r.String()
		s.filter("PoolRequirement", lost, func(z *sifted) (places, string) { return fs.of(z.size), lost })
	}
	s.filter("Daemons", "with room for the DaemonSets", func(z *sifted) (places, string) {
		return keepIf(len(z.options) > 0), "too small for the DaemonSets"
	})
	return s
}

// siftPods applies what some pods require: each of needs, and room for all of them together.
func (s *sieve) siftPods(groups []*group, needs []selection) {
	var load pack.Vec
	for _, g := range groups {
		load.Add(&g.need, len(g.pods))
		for range g.pods {
			s.requests = s.requests.Add(g.Requests)
		}
	}
	seen := map[string]bool{}
	require := func(sel selection) {
		key := string(sel.appendKey(nil))
		if !seen[key] {
			seen[key] = true
			fs, lost := s.compileAll(s.pool, sel), "the pods require "+sel.String()
			if len(sel) == 1 && len(sel[0]) == 1 && sel[0][0].key == corev1.LabelInstanceTypeStable {
				lost = "the pods or an operator chose " + sel.String()
			}
			s.filter("PodRequirement", lost, func(z *sifted) (places, string) { return fs.of(z.size), lost })
		}
	}
	for _, sel := range needs {
		// Terms for other pools say nothing about this one.
		if own := slices.DeleteFunc(slices.Clone(sel), func(term []requirement) bool { return !allowsAll(term, karpv1.NodePoolLabelKey, s.pool.Name) }); len(own) > 0 {
			sel = own
		}
		if len(sel) != 1 {
			require(sel)
			continue
		}
		for _, r := range sel[0] {
			require(selection{{r}})
		}
	}
	s.filterOffers("TooSmall", fmt.Sprintf("with room for %s, %s and %s", words.Count(int(s.requests.Pods), "pod"),
		amount("cpu", s.requests.MilliCPU), amount("memory", s.requests.Memory)),
		func(o option) places { return keepIf(load.Fits(&o.room)) },
		func(o option) string {
			wanted, has := s.shortfall(s.requests, &load, &o.room)
			return fmt.Sprintf("too small: has %s free, needs %s", has, wanted)
		})
	s.filterOffers("HostPort", "with the pods' host ports free", func(o option) places {
		return keepIf(!slices.ContainsFunc(groups, func(g *group) bool { return len(g.HostPorts) > 0 && o.daemons.clash(g.Shape) != nil }))
	}, func(option) string { return "a DaemonSet holds a host port" })
}

// siftMarket applies what stands in the way just now. The size named spared is being launched, so it passes.
func (s *sieve) siftMarket(b budget, spared string) {
	if slices.ContainsFunc(s.sizes, func(z sifted) bool { return z.lost == "" && z.where&^zoneless != 0 }) {
		s.filter("Zone", "offered in the zone", func(z *sifted) (places, string) {
			return ^zoneless | keepIf(len(z.size.Zones) == 0 || z.size.Name == spared), "not offered in the zone"
		})
	}
	s.filterOffers("SoldOut", "not in back-off after a failed launch",
		func(o option) places { return ^o.blocked | keepIf(o.size.Name == spared && o.where&^o.blocked == 0) },
		func(o option) string {
			if block := s.Catalog.Blocked(o.size, s.geo.zone(o.where.first()), o.capacityType(), s.Now); block != nil {
				return "unavailable: " + block.Reason
			}
			return "unavailable"
		})
	s.filterOffers("Budget", "within the pool's limits and the subscription's quota",
		func(o option) places { return keepIf(o.size.Name == spared || b.affords(o.offer)) },
		func(o option) string { return b.obstacle(b.short(o.offer)).Detail })
	if slices.ContainsFunc(s.sizes, func(z sifted) bool { return z.lost == "" && z.options[0].shunned == "" }) {
		s.filterOffers("Shunned", "neither burstable nor retiring, as the pool names no family",
			func(o option) places { return keepIf(o.shunned == "" || o.size.Name == spared) },
			func(o option) string { return o.shunned + ", and the pool names no family" })
	}
}

func (s selection) String() string {
	var terms []string
	for _, term := range s {
		var texts []string
		for _, r := range term {
			texts = append(texts, r.String())
		}
		terms = append(terms, words.Some(texts, 3))
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return "one of: " + words.Some(terms, 3)
}

// candidates lists every size: those still in by price, then the others, the nearest misses first.
func (s *sieve) candidates() []apis.Candidate {
	type row struct {
		apis.Candidate
		passed int
	}
	rows := make([]row, len(s.sizes))
	for i := range s.sizes {
		rows[i] = row{s.candidate(&s.sizes[i]), s.sizes[i].passed}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(b.passed-a.passed, cmp.Compare(a.PricePerHour, b.PricePerHour)) })
	list := make([]apis.Candidate, len(rows))
	for i := range rows {
		list[i] = rows[i].Candidate
	}
	return list
}

func (s *sieve) candidate(z *sifted) apis.Candidate {
	c := apis.Candidate{VCPUs: z.size.VCPUs, MemoryGiB: z.size.MemoryGiB, Lost: z.lost}
	if len(z.options) == 0 {
		c.Offering = apis.Offering{InstanceType: z.size.Name, Zone: aks.NoZone, CapacityType: capacityTypeAt(0), PricePerHour: z.size.OnDemand}
		if len(z.size.Zones) > 0 {
			c.Zone = s.Catalog.ZoneLabel(z.size.Zones[0])
		}
		return c
	}
	o := z.options[0]
	where := o.where & z.where
	c.Offering = s.offering(o.offer, cmp.Or(where&^zoneless, where).first())
	if s.requests.Pods > 0 {
		c.CPUPercent = cluster.Percent(s.requests.MilliCPU+o.daemons.requests.MilliCPU, o.allocatable.MilliCPU)
		c.MemoryPercent = cluster.Percent(s.requests.Memory+o.daemons.requests.Memory, o.allocatable.Memory)
	}
	return c
}
