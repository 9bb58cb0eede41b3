package plan

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// counter is a term's counts during one attempt.
type counter struct {
	*term
	id              int
	members, owners counts
	// gathers is true if some pod wants to share a node with the members.
	gathers bool
	// caps lists the limits on members that hostname rules set for one node.
	// The packer knows them as the rules from firstRule on.
	caps      []int
	firstRule int
}

// counts is the Snapshot's numbers by domain, with changes laid over them.
type counts struct {
	base, change map[int]int
	// added sums change.
	added int
}

func (c *counts) at(domain int) int { return c.base[domain] + c.change[domain] }

func (c *counts) add(domain, n int) {
	if c.change == nil {
		c.change = map[int]int{}
	}
	c.change[domain] += n
	c.added += n
}

func (c *counts) empty() bool {
	total := c.added
	for _, n := range c.base {
		if total += n; total > 0 {
			return false
		}
	}
	return total <= 0
}

func (q *problem) counter(t *term) *counter {
	c := q.byTerm[t]
	if c == nil {
		if q.byTerm == nil {
			q.byTerm = map[*term]*counter{}
		}
		c = &counter{term: t, id: len(q.counters)}
		q.byTerm[t], q.counters = c, append(q.counters, c)
		q.watched.add(t)
	}
	return c
}

// link tells each group which counters count it. The rules of bound pods count too, where they repel it.
func (q *problem) link() {
	for _, g := range q.groups {
		repelling := q.topo.repelling.selecting(g.Shape)
		slices.SortFunc(repelling, func(a, b *term) int { return a.id - b.id })
		for _, t := range repelling {
			q.counter(t)
		}
		for _, r := range g.stances[0].rules {
			if c := r.counter; r.axis.hostname && r.kind == affinity {
				c.gathers = true
			} else if r.axis.hostname && !slices.Contains(c.caps, r.most()) {
				c.caps = append(c.caps, r.most())
			}
		}
	}
	for _, c := range q.counters {
		c.firstRule, q.hostRules = q.hostRules, q.hostRules+len(c.caps)
	}
	for _, g := range q.groups {
		for _, t := range q.watched.selecting(g.Shape) {
			g.counted = append(g.counted, q.byTerm[t])
		}
		slices.SortFunc(g.counted, func(a, b *counter) int { return a.id - b.id })
	}
}

// resetCounters takes the pods that move, or go with their node, out of the Snapshot's counts.
func (q *problem) resetCounters() {
	if len(q.counters) == 0 {
		return
	}
	for _, c := range q.counters {
		c.members, c.owners = counts{base: q.membersOf(c.term)}, counts{base: c.term.owners}
	}
	selecting := map[*cluster.Shape][]*term{}
	lift := func(pod *cluster.Pod, h *host) {
		if !pod.Deleting.IsZero() {
			return
		}
		terms, ok := selecting[pod.Shape]
		if !ok {
			terms = q.watched.selecting(pod.Shape)
			selecting[pod.Shape] = terms
		}
		for _, t := range terms {
			if d := t.domainOf[h.index]; d != noDomain {
				q.byTerm[t].members.add(d, -1)
			}
		}
		for _, r := range q.rulesOf(pod.Shape) {
			if c := q.byTerm[r.term]; c != nil && r.repels() {
				c.owners.add(r.domainOf[h.index], -1)
			}
		}
	}
	for _, h := range q.removed {
		for _, pod := range h.Pods {
			lift(pod, h)
		}
	}
	for _, pod := range q.moved {
		lift(pod, q.fleet.byName[pod.Node])
	}
}

// spot is where a pod would go: a host, or else a cell of new nodes.
type spot struct {
	host *host
	cell *cell
}

func (s spot) domain(sc *scope) int {
	if s.host != nil {
		return sc.domainOf[s.host.index]
	}
	if i := slices.Index(s.cell.axes, sc.axis); i >= 0 {
		return s.cell.domains[i]
	}
	return noDomain
}

// broken returns a rule that a pod of g would break at a spot, or nil. It looks either at the
// hostname rules or at the others.
func (q *problem) broken(g *group, st *stance, at spot, hostname bool) *rule {
	for _, r := range st.rules {
		if r.axis.hostname != hostname {
			continue
		}
		d, members := at.domain(r.scope), &r.counter.members
		ok := false
		switch {
		case r.kind == antiAffinity:
			ok = d == noDomain || members.at(d) <= 0
		case d == noDomain:
		case r.kind == affinity:
			ok = members.at(d) > 0 || r.self == 1 && members.empty()
		case hostname:
			ok = members.at(d)+r.self <= r.maxSkew
		default:
			domains := q.domainsOf(g, r.rule)
			ok = slices.Contains(domains, d) && members.at(d)+r.self-least(members, domains, r.minDomains) <= r.maxSkew
		}
		if !ok {
			return r.rule
		}
	}
	return repelled(g, at, hostname)
}

// repelled returns the anti-affinity of another pod that keeps g from a spot, or nil.
func repelled(g *group, at spot, hostname bool) *rule {
	for _, c := range g.counted {
		if d := at.domain(c.scope); c.axis.hostname == hostname && d != noDomain && c.owners.at(d) > 0 {
			return &rule{term: c.term, kind: antiAffinity}
		}
	}
	return nil
}

func least(c *counts, domains []int, minDomains int) int {
	if len(domains) < minDomains {
		return 0
	}
	n := math.MaxInt
	for _, d := range domains {
		n = min(n, c.at(d))
	}
	return n
}

// count records a pod of g at a spot.
func (g *group) count(st *stance, at spot) {
	for _, c := range g.counted {
		if d := at.domain(c.scope); d != noDomain || c.gathers {
			c.members.add(d, 1)
		}
	}
	for _, r := range st.rules {
		if d := at.domain(r.scope); r.repels() && d != noDomain {
			r.counter.owners.add(d, 1)
		}
	}
}

type domainsKey struct {
	*scope
	choice *choice
}

// domainsOf lists what a spread is measured over: the domains of the hosts in its scope, and
// those in which the pod could get a new node. "No zone" is one only when there is no other.
func (q *problem) domainsOf(g *group, r *rule) []int {
	key := domainsKey{r.scope, g.own}
	domains, ok := q.domains[key]
	if ok {
		return domains
	}
	for d, n := range r.hosts {
		for _, h := range q.removed {
			if !h.Deleting && r.domainOf[h.index] == d {
				n--
			}
		}
		if n > 0 {
			domains = append(domains, d)
		}
	}
	for _, c := range q.cellsOf(g.own.and(q.dynamic), []*axis{r.axis}) {
		if d := c.domains[0]; d != noDomain {
			domains = append(domains, d)
		}
	}
	slices.Sort(domains)
	domains = slices.Compact(domains)
	if r.axis.key == corev1.LabelTopologyZone && len(domains) > 1 {
		domains = slices.DeleteFunc(domains, func(d int) bool { return d == r.axis.domain(aks.NoZone) })
	}
	if q.domains == nil {
		q.domains = map[domainsKey][]int{}
	}
	q.domains[key] = domains
	return domains
}

// cell is the new nodes of a choice that lie in one domain of each of some axes.
type cell struct {
	choice  *choice
	axes    []*axis
	domains []int
}

// cellsOf divides a choice along axes. It leaves out the cells in which nothing can be launched.
func (p *Planner) cellsOf(c *choice, axes []*axis) []cell {
	var buffer [128]byte
	key := buffer[:0]
	for _, x := range axes {
		key = appendWords(key, x.key)
	}
	cells, ok := c.cells[string(key)]
	if ok {
		return cells
	}
	if len(axes) == 0 {
		cells = []cell{{choice: c}}
	} else {
		x := axes[len(axes)-1]
		for _, outer := range p.cellsOf(c, axes[:len(axes)-1]) {
			add := func(r requirement, domain int) {
				if inner := outer.choice.only(r); len(p.classOf(inner).options) > 0 {
					cells = append(cells, cell{inner, axes, append(slices.Clip(outer.domains), domain)})
				}
			}
			for _, value := range p.valuesIn(outer.choice, x.key) {
				add(equals(x.key, value), x.domain(value))
			}
			add(newRequirement(x.key, corev1.NodeSelectorOpDoesNotExist), noDomain)
		}
	}
	if c.cells == nil {
		c.cells = map[string][]cell{}
	}
	c.cells[string(key)] = cells
	return cells
}

// valuesIn lists the values that new nodes of a choice can have for a key.
func (p *Planner) valuesIn(c *choice, key string) (values []string) {
	var where places
	for _, o := range p.classOf(c).options {
		if where |= o.where; slices.Contains(sizeKeys, key) {
			values = p.valuesOf(o, key, values)
		}
	}
	for place := range where.each() {
		if value, ok := p.geo.labels[place][key]; ok {
			values = append(values, value)
		}
	}
	for _, pl := range p.poolList() {
		if value, ok := pl.fixed[key]; ok {
			values = append(values, value)
		} else if slices.Contains(pl.open, key) {
			for _, term := range c.selection {
				values = append(values, pl.openValues(key, term)...)
			}
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}
