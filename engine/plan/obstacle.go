package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
	"github.com/joiner-aks/joiner/engine/words"
)

func (a *attempt) explainWait(g *group, pods []*cluster.Pod) Waiting {
	w := Waiting{Pods: pods}
	switch {
	case g.obstacle != nil:
		w.Reason = g.obstacle.Detail
		for _, pl := range a.poolList() {
			o := *g.obstacle
			o.Pool = pl.Name
			w.Pools = append(w.Pools, o)
		}
		return w
	case len(a.poolList()) == 0:
		w.Reason = "no node has room for it, and there is no NodePool to launch one"
		return w
	case a.Quick:
		w.Reason = "no node has room for it, and no pool can launch one"
		return w
	}
	for _, pl := range a.pools {
		w.Pools = append(w.Pools, a.obstacle(g, pl))
	}
	// The sentence leads with the pools that came closest.
	closest := slices.Clone(w.Pools)
	slices.SortStableFunc(closest, func(a, b Obstacle) int { return slices.Index(byProgress, b.Code) - slices.Index(byProgress, a.Code) })
	var parts []string
	for _, o := range closest[:min(len(closest), 3)] {
		parts = append(parts, o.Detail)
	}
	w.Reason = strings.Join(slices.Compact(parts), "; ")
	if len(closest) > 3 {
		w.Reason += fmt.Sprintf("; and %s", words.Count(len(closest)-3, "other pool"))
	}
	return w
}

// byProgress lists the codes in the order in which they are tested.
var byProgress = []string{CodeStatic, CodeExcluded, CodeTaint, CodeNotReady, CodeNoSizes, CodeRequirement, CodeHostPort,
	CodeTooLarge, CodeSoldOut, CodeMinValues, CodeLimit, CodeQuota, CodeTopology}

func (a *attempt) obstacle(g *group, pl *pool) Obstacle {
	switch {
	case pl.static():
		return Obstacle{pl.Name, CodeStatic, fmt.Sprintf("pool %s is static and does not grow for pods", pl.Name), "raise its replicas"}
	case a.Pools != nil && !slices.Contains(a.Pools, pl.Name):
		return Obstacle{pl.Name, CodeExcluded, fmt.Sprintf("pool %s may not launch now", pl.Name), ""}
	}
	b := a.budget
	if b.ledger == nil {
		b = a.budgetWithout(a.removed)
	}
	if o, found := a.barrier(pl, g.required().and(a.launchable), g.Requests, &g.need, b); found {
		return o
	}
	if _, rationed := a.rations[g]; (rationed || a.stopped[g] == nil) && a.refusal >= 0 {
		o := b.obstacle(a.refusal)
		o.Pool = pl.Name
		return o
	}
	o := Obstacle{pl.Name, CodeTopology, "its topology rules leave no domain in which a node can be launched",
		"loosen the rule, or let a pool launch in more domains"}
	if r := a.stopped[g]; r != nil {
		o.Detail = fmt.Sprintf("the %s leaves no domain in which a node can be launched", r)
	}
	return o
}

// barrier finds what keeps a pool from launching one node of a choice that holds requests.
func (p *Planner) barrier(pl *pool, c *choice, requests cluster.Resources, need *pack.Vec, b budget) (o Obstacle, found bool) {
	class := p.classOf(c)
	if o, ok := c.unmet[pl]; ok {
		return o, true
	}
	var largest pack.Vec
	var soldOut *option
	offered, short := false, -1
	for i := range c.wanted {
		o := &c.wanted[i]
		if o.pool != pl || o.prepaid || pl.unready != "" {
			continue
		}
		offered = true
		for d := range largest {
			largest[d] = max(largest[d], o.room[d])
		}
		switch {
		case !need.Fits(&o.room):
		case o.where&^o.blocked == 0:
			soldOut = cmp.Or(soldOut, o)
		case !b.affords(o.offer):
			if short < 0 {
				short = b.short(o.offer)
			}
		default:
			m := p.unmetMinValues(pl, class, need)
			if m == nil {
				return Obstacle{}, false
			}
			return Obstacle{pl.Name, CodeMinValues, fmt.Sprintf("pool %s wants %d values of %s, and fewer suit it", pl.Name, m.count, m.key),
				"lower minValues, or allow more sizes"}, true
		}
	}
	switch {
	case !offered:
		if c.unmet == nil {
			c.unmet = map[*pool]Obstacle{}
		}
		c.unmet[pl] = p.mismatch(pl, c)
		return c.unmet[pl], true
	case short >= 0:
		o = b.obstacle(short)
		o.Pool = pl.Name
		return o, true
	case soldOut != nil:
		block := p.Catalog.Blocked(soldOut.size, p.geo.zone(soldOut.where.first()), soldOut.capacityType(), p.Now)
		return Obstacle{pl.Name, CodeSoldOut, fmt.Sprintf("every size that suits it in pool %s is unavailable, such as %s (%s)", pl.Name, soldOut.size.Name, block.Reason),
			fmt.Sprintf("allow more sizes or zones, or wait until %s", block.Until.UTC().Format("15:04:05 MST"))}, true
	}
	return Obstacle{pl.Name, CodeTooLarge, p.tooLarge(requests, need, &largest, "size in pool "+pl.Name), "request less, or allow larger sizes"}, true
}

// tooLarge names a resource of which need is more than room.
func (p *Planner) tooLarge(requests cluster.Resources, need, room *pack.Vec, what string) string {
	if wanted, has := p.shortfall(requests, need, room); wanted != "" {
		return fmt.Sprintf("needs %s; the largest %s has %s free", wanted, what, has)
	}
	return fmt.Sprintf("needs %s and %s; no %s has both", amount(corev1.ResourceCPU, requests.MilliCPU), amount(corev1.ResourceMemory, requests.Memory), what)
}

// shortfall words the first resource of which need is more than room, if there is one.
func (p *Planner) shortfall(requests cluster.Resources, need, room *pack.Vec) (wanted, has string) {
	names := [pack.Dims]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods, corev1.ResourceEphemeralStorage, "data disks"}
	for _, a := range requests.Extended {
		names[p.dimOf(a.Name)] = a.Name
	}
	for d, name := range names {
		if need[d] > room[d] {
			return amount(name, int64(need[d])), amount(name, int64(room[d]))
		}
	}
	return "", ""
}

// mismatch says why a pool offers a choice nothing at all.
func (p *Planner) mismatch(pl *pool, c *choice) Obstacle {
	if t := untolerated(c.shape, pl.Spec.Template.Spec.Taints, true); t != nil {
		return Obstacle{pl.Name, CodeTaint, fmt.Sprintf("it does not tolerate the taint %s of pool %s", t.ToString(), pl.Name), "add a toleration"}
	}
	if pl.unready != "" {
		return Obstacle{pl.Name, CodeNotReady, fmt.Sprintf("pool %s launches nothing: %s", pl.Name, pl.unready), "mend the pool or its node class"}
	}
	if problem := p.PoolProblem(pl.Name); problem != "" {
		return Obstacle{pl.Name, CodeNoSizes, fmt.Sprintf("pool %s launches nothing: %s", pl.Name, problem), "loosen the pool's requirements"}
	}
	const fix = "change the pod's selector, affinity or volumes, or the pool's requirements"
	offers := slices.DeleteFunc(slices.Clone(p.offerList()), func(o *offer) bool { return o.pool != pl })
	meeting := func(s selection) []*offer {
		fs := p.compileAll(pl, s)
		return slices.DeleteFunc(slices.Clone(offers), func(o *offer) bool { return fs.of(o.size)&o.places == 0 })
	}
	if suited := meeting(c.selection); len(suited) > 0 {
		for _, x := range c.shape.Requests.Extended {
			if !slices.ContainsFunc(suited, func(o *offer) bool { return o.allocatable.Get(x.Name) > 0 }) {
				return Obstacle{pl.Name, CodeRequirement, fmt.Sprintf("needs %s, which no size that suits it in pool %s has", x.Name, pl.Name),
					"allow a size that has it, or declare it in a NodeOverlay"}
			}
		}
		if d := suited[0].daemons.clash(c.shape); d != nil {
			return Obstacle{pl.Name, CodeHostPort, fmt.Sprintf("DaemonSet %s/%s holds one of its host ports on the nodes of pool %s", d.Namespace, d.Owner.Name, pl.Name),
				"use another port"}
		}
	}
	// The term that gets furthest names the requirement.
	var deciding *requirement
	furthest := -1
	for _, term := range c.selection {
		for i := range term {
			if len(meeting(selection{term[:i+1]})) == 0 {
				if i > furthest {
					deciding, furthest = &term[i], i
				}
				break
			}
		}
	}
	if deciding == nil {
		return Obstacle{pl.Name, CodeRequirement, fmt.Sprintf("no node of pool %s meets all its requirements together", pl.Name), fix}
	}
	return Obstacle{pl.Name, CodeRequirement, fmt.Sprintf("requires %s, which pool %s does not offer", deciding, pl.Name), fix}
}

// obstacle words an account that has run out.
func (b budget) obstacle(i int) Obstacle {
	a := b.accounts[i]
	used := a.limit - b.left[i]
	if a.pool == nil {
		return Obstacle{Code: CodeQuota, Detail: fmt.Sprintf("quota %s has %d of %d vCPUs in use or planned", a.name, used, a.limit),
			Fix: "ask Azure for more quota, or allow sizes of another family"}
	}
	name := corev1.ResourceName(a.name)
	return Obstacle{Code: CodeLimit, Fix: fmt.Sprintf("raise spec.limits.%s", a.name),
		Detail: fmt.Sprintf("pool %s has a limit of %s, with %s in use or planned", a.pool.Name, amount(name, a.limit), amount(name, used))}
}

// amount words a quantity in the unit of cluster.Resources.
func amount(name corev1.ResourceName, n int64) string {
	number := func(unit float64) string {
		return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(float64(n)/unit, 'f', 2, 64), "0"), ".")
	}
	switch name {
	case corev1.ResourceCPU:
		return number(1000) + " CPU"
	case corev1.ResourceMemory:
		return number(1<<30) + " GiB"
	case corev1.ResourceEphemeralStorage:
		return number(1<<30) + " GiB of ephemeral storage"
	case nodesLimit, corev1.ResourcePods:
		return words.Count(int(n), strings.TrimSuffix(string(name), "s"))
	}
	return fmt.Sprintf("%d %s", n, name)
}
