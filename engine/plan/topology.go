package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// topology indexes the bound pods for spread and affinity rules. Its counts are
// those of the Snapshot; an attempt lays its own changes over them.
type topology struct {
	axes   map[string]*axis
	scopes map[scopeKey]*scope
	terms  map[string]*term
	rules  map[*cluster.Shape][]*rule
	// repelling holds the required anti-affinity terms of bound pods.
	repelling termIndex
	// homes lists the host of each bound pod by shape, and shapes those shapes by label.
	homes  map[*cluster.Shape][]*host
	shapes map[[2]string][]*cluster.Shape
}

// axis is a topology key. Its values, the domains, are numbered; for hostnames as the hosts are.
type axis struct {
	key      string
	hostname bool
	domains  map[string]int
	ofHost   []int
}

// noDomain is the domain of a node that lacks the key, and the hostname of a node still to be bought.
const noDomain = -1

func (x *axis) domain(value string) int {
	d, ok := x.domains[value]
	if !ok {
		d = len(x.domains)
		x.domains[value] = d
	}
	return d
}

// scope is the hosts that a rule looks at.
type scope struct {
	scopeKey
	// domainOf is noDomain for a host outside the scope. hosts counts those that stay, by domain.
	domainOf []int
	hosts    map[int]int
}

type scopeKey struct {
	axis             *axis
	choice           *choice
	affinity, taints bool
}

// term is a set of pods, counted by domain.
type term struct {
	*scope
	id       int
	selector labels.Selector
	// hooks are labels of which each selected pod has one; without any, every pod must be tried.
	hooks      [][2]string
	namespaces []string
	// members counts the bound pods that it selects, once asked; owners those that it is a required anti-affinity of.
	members, owners map[int]int
}

func (t *term) selects(s *cluster.Shape) bool {
	return (t.namespaces == nil || slices.Contains(t.namespaces, s.Namespace)) && t.selector.Matches(labels.Set(s.Labels))
}

// termIndex finds the terms that select a pod without trying them all.
type termIndex struct {
	hooked map[[2]string][]*term
	loose  []*term
}

func (x *termIndex) add(t *term) {
	if x.hooked == nil {
		x.hooked = map[[2]string][]*term{}
	}
	for _, hook := range t.hooks {
		x.hooked[hook] = append(x.hooked[hook], t)
	}
	if len(t.hooks) == 0 {
		x.loose = append(x.loose, t)
	}
}

// selecting returns its terms in no fixed order.
func (x *termIndex) selecting(s *cluster.Shape) (found []*term) {
	if x.hooked == nil {
		return nil
	}
	found = slices.Clone(x.loose)
	for key, value := range s.Labels {
		found = append(found, x.hooked[[2]string{key, value}]...)
	}
	return slices.DeleteFunc(found, func(t *term) bool { return !t.selects(s) })
}

func (p *Planner) topology() *topology {
	if p.topo != nil {
		return p.topo
	}
	p.topo = &topology{axes: map[string]*axis{}, scopes: map[scopeKey]*scope{}, terms: map[string]*term{}, rules: map[*cluster.Shape][]*rule{}}
	for _, h := range p.hosts().hosts {
		for _, pod := range h.Pods {
			if pod.Affinity == nil || pod.Affinity.PodAntiAffinity == nil || !pod.Deleting.IsZero() {
				continue
			}
			for _, r := range p.rulesOf(pod.Shape) {
				if r.repels() {
					if r.owners == nil {
						r.owners = map[int]int{}
						p.topo.repelling.add(r.term)
					}
					r.owners[r.domainOf[h.index]]++
				}
			}
		}
	}
	return p.topo
}

func (p *Planner) axis(key string) *axis {
	x := p.topo.axes[key]
	if x != nil {
		return x
	}
	x = &axis{key: equals(key, "").key, hostname: key == corev1.LabelHostname, domains: map[string]int{}}
	for i, h := range p.fleet.hosts {
		d := noDomain
		if value, ok := h.labels[x.key]; x.hostname {
			d = i
		} else if ok {
			d = x.domain(value)
		}
		x.ofHost = append(x.ofHost, d)
	}
	p.topo.axes[key] = x
	return x
}

func (p *Planner) scope(key scopeKey) *scope {
	// A host outside the scope takes no such pod, so for hostnames the scope decides nothing.
	key.affinity = key.affinity && (len(key.choice.selection) != 1 || len(key.choice.selection[0]) > 0)
	if key.axis.hostname || !key.affinity && !key.taints {
		key = scopeKey{axis: key.axis}
	}
	s := p.topo.scopes[key]
	if s != nil {
		return s
	}
	s = &scope{scopeKey: key, domainOf: slices.Clone(key.axis.ofHost), hosts: map[int]int{}}
	for i, h := range p.fleet.hosts {
		if key.affinity && !key.choice.selection.matches(h.Name, h.labels) || key.taints && untolerated(key.choice.shape, h.Taints, true) != nil {
			s.domainOf[i] = noDomain
		} else if !key.axis.hostname && !h.Deleting && s.domainOf[i] != noDomain {
			s.hosts[s.domainOf[i]]++
		}
	}
	p.topo.scopes[key] = s
	return s
}

// term takes nil namespaces to mean all.
func (p *Planner) term(sc *scope, namespaces []string, in *metav1.LabelSelector, more map[string]string) *term {
	selector, err := metav1.LabelSelectorAsSelector(in)
	if err != nil || in == nil {
		selector = labels.Nothing() // the API server rejects a bad selector, so only files can hold one
	} else if extra, _ := labels.SelectorFromValidatedSet(more).Requirements(); len(extra) > 0 {
		selector = selector.Add(extra...)
	}
	requirements, selectable := selector.Requirements()
	key := appendWords(appendWords(nil, sc.axis.key, selector.String()), namespaces...)
	for _, flag := range []bool{selectable, namespaces == nil, sc.affinity, sc.taints} {
		key = append(key, byte(falseFirst(flag, false)))
	}
	if sc.choice != nil {
		key = append(key, sc.choice.key...)
	}
	t := p.topo.terms[string(key)]
	if t != nil {
		return t
	}
	t = &term{scope: sc, id: len(p.topo.terms), selector: selector, namespaces: namespaces}
	for _, r := range requirements {
		if op := r.Operator(); t.hooks == nil && (op == "in" || op == "=") {
			for _, value := range r.Values().List() {
				t.hooks = append(t.hooks, [2]string{r.Key(), value})
			}
		}
	}
	p.topo.terms[string(key)] = t
	return t
}

// membersOf counts the bound pods of a term.
func (p *Planner) membersOf(t *term) map[int]int {
	topo := p.topo
	if t.members != nil || len(p.fleet.hosts) == 0 {
		return t.members
	}
	if topo.homes == nil {
		topo.homes, topo.shapes = map[*cluster.Shape][]*host{}, map[[2]string][]*cluster.Shape{}
		for _, h := range p.fleet.hosts {
			for _, pod := range h.Pods {
				if pod.Deleting.IsZero() {
					topo.homes[pod.Shape] = append(topo.homes[pod.Shape], h)
				}
			}
		}
		for s := range topo.homes {
			for key, value := range s.Labels {
				topo.shapes[[2]string{key, value}] = append(topo.shapes[[2]string{key, value}], s)
			}
		}
	}
	var shapes []*cluster.Shape
	for _, hook := range t.hooks {
		shapes = append(shapes, topo.shapes[hook]...)
	}
	if len(t.hooks) == 0 {
		shapes = slices.Collect(maps.Keys(topo.homes))
	}
	t.members = map[int]int{}
	for _, s := range shapes {
		if t.selects(s) {
			for _, h := range topo.homes[s] {
				t.members[t.domainOf[h.index]]++
			}
		}
	}
	delete(t.members, noDomain)
	return t.members
}
