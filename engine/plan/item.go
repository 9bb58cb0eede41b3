package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
)

// item is what the packer sees as alike: the pods of some lots, or one gang as a whole.
type item struct {
	need     pack.Vec
	class    *class
	ties     []pack.Tie
	count    int
	priority int32
	lots     []*lot
	whole    bool
}

// clashes reports whether two lots need one host port, or two values of one label.
func (l *lot) clashes(o *lot) bool {
	return portsClash(l.HostPorts, o.HostPorts) || slices.ContainsFunc(l.cell.choice.labels, o.contradicts)
}

func (l *lot) contradicts(x label) bool {
	return slices.ContainsFunc(l.cell.choice.labels, func(y label) bool { return x.pool == y.pool && x.key == y.key && x.value != y.value })
}

// hostTies are the hostname rules that bind a lot, as their owner or as their object.
func (l *lot) hostTies() (ties []pack.Tie) {
	for _, c := range l.counted {
		for i, most := range c.caps {
			ties = append(ties, pack.Tie{Rule: c.firstRule + i, Cap: most, Members: 1})
		}
	}
	for _, r := range l.stance.rules {
		if r.axis.hostname && r.kind != affinity {
			ties = addTie(ties, pack.Tie{Rule: r.counter.firstRule + slices.Index(r.counter.caps, r.most()), Cap: r.most(), Owner: true})
		}
	}
	return ties
}

func addTie(ties []pack.Tie, t pack.Tie) []pack.Tie {
	i := slices.IndexFunc(ties, func(o pack.Tie) bool { return o.Rule == t.Rule })
	if i < 0 {
		return append(ties, t)
	}
	ties[i].Members += t.Members
	ties[i].Owner = ties[i].Owner || t.Owner
	return ties
}

// exclusives numbers, as rules, the host ports and label values that the lots ask for.
type exclusives struct {
	firstRule int
	ports     []corev1.ContainerPort
	labels    []label
}

func (e *exclusives) learn(l *lot) {
	for _, port := range l.HostPorts {
		if !slices.Contains(e.ports, port) {
			e.ports = append(e.ports, port)
		}
	}
	for _, x := range l.cell.choice.labels {
		if !slices.Contains(e.labels, x) {
			e.labels = append(e.labels, x)
		}
	}
}

func (e *exclusives) ties(l *lot) []pack.Tie {
	ties := l.hostTies()
	for i, port := range e.ports {
		if portsClash(l.HostPorts, e.ports[i:i+1]) {
			ties = append(ties, pack.Tie{Rule: e.firstRule + i, Cap: 1, Members: 1, Owner: slices.Contains(l.HostPorts, port)})
		}
	}
	for i, x := range e.labels {
		if rule := e.firstRule + len(e.ports) + i; l.contradicts(x) {
			ties = append(ties, pack.Tie{Rule: rule, Members: 1})
		} else if slices.Contains(l.cell.choice.labels, x) {
			ties = append(ties, pack.Tie{Rule: rule, Owner: true})
		}
	}
	return ties
}

func (a *attempt) newItems() []item {
	e := exclusives{firstRule: a.hostRules}
	for _, l := range a.lots {
		e.learn(l)
	}
	for _, g := range a.gangs {
		for _, l := range g.lots {
			e.learn(l)
		}
	}
	type key struct {
		cpu, memory float64
		class       *class
	}
	alike := make(map[key]int, len(a.lots))
	items := make([]item, 0, len(a.lots)+len(a.gangs))
	for at, l := range a.lots {
		ties, k := e.ties(l), key{l.need[dimCPU], l.need[dimMemory], l.class}
		if i, ok := alike[k]; ok && items[i].need == l.need && items[i].priority == l.Priority && slices.Equal(items[i].ties, ties) {
			items[i].count += len(l.pods)
			items[i].lots = append(items[i].lots, l)
			continue
		} else if !ok || len(ties) == 0 {
			alike[k] = len(items)
		}
		items = append(items, item{need: l.need, class: l.class, ties: ties, count: len(l.pods), priority: l.Priority, lots: a.lots[at : at+1 : at+1]})
	}
	for _, g := range a.gangs {
		it := item{need: g.need, class: g.class, count: 1, priority: g.lots[0].Priority, lots: g.lots, whole: true}
		for _, l := range g.lots {
			for _, t := range e.ties(l) {
				it.ties = addTie(it.ties, t)
			}
		}
		items = append(items, it)
	}
	return items
}
