package plan

import (
	"encoding/binary"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
)

// choice is the nodes that a pod accepts, whatever its size. Pods with the same selectors
// and tolerations share one, so each node and offer is judged once for all of them.
type choice struct {
	key       string
	selection selection
	// shape is any one of those pods, for its tolerations, host ports and extended resources.
	shape   *cluster.Shape
	lenient bool
	// within, if set, is a choice that this one only narrows.
	within   *choice
	narrower map[string]*choice
	// verdicts holds, for each existing node, 1 if it is accepted, -1 if not, and 0 until asked.
	verdicts []int8

	// The rest is worked out by classOf. wanted is class before back-offs and readiness.
	class  *class
	wanted []option
	labels []label
	cells  map[string][]cell
	unmet  map[*pool]Obstacle
}

// option is an offer in some of its places.
type option struct {
	*offer
	where places
}

// class is a set of options, by rank. Equal sets are one class.
type class struct {
	id      int
	options []option
}

// choiceOf returns what a pod's own spec requires.
func (p *Planner) choiceOf(s *cluster.Shape, lenient bool) *choice {
	sel := required(s.NodeSelector, s.Affinity)
	key := sel.appendKey(p.scratch[:0])
	if lenient {
		key = append(key, 3)
	}
	for _, t := range s.Tolerations {
		key = appendWords(key, t.Key, string(t.Operator), t.Value, string(t.Effect))
	}
	for _, port := range s.HostPorts {
		key = appendWords(binary.AppendVarint(key, int64(port.HostPort)), port.HostIP, string(port.Protocol))
	}
	for _, a := range s.Requests.Extended {
		key = appendWords(key, string(a.Name))
	}
	p.scratch = key
	c := p.choices[string(key)]
	if c == nil {
		c = &choice{key: string(key), selection: sel, shape: s, lenient: lenient}
		p.choices[c.key] = c
	}
	return c
}

// and returns c with more requirements, which may ask for what c would leave aside, such as no zone.
func (c *choice) and(s selection) *choice { return c.derive(s, nil) }

// only returns the part of c that meets r.
func (c *choice) only(r requirement) *choice { return c.derive(selection{{r}}, c) }

func (c *choice) derive(s selection, within *choice) *choice {
	if len(s) == 1 && len(s[0]) == 0 {
		return c
	}
	var buffer [128]byte
	key := s.appendKey(buffer[:0])
	if within != nil {
		key = append(key, 3)
	}
	next := c.narrower[string(key)]
	if next == nil {
		if c.narrower == nil {
			c.narrower = map[string]*choice{}
		}
		next = &choice{selection: c.selection.and(s), shape: c.shape, lenient: c.lenient, within: within}
		c.narrower[string(key)] = next
	}
	return next
}

// classOf returns the options that a choice can launch now.
func (p *Planner) classOf(c *choice) *class {
	if c.class != nil {
		return c.class
	}
	offers, pools := p.offerList(), p.poolList()
	byPool := make([]filters, len(pools))
	for i, pl := range pools {
		if untolerated(c.shape, pl.Spec.Template.Spec.Taints, c.lenient) != nil {
			continue
		}
		fs := p.compileAll(pl, c.selection)
		// A node has one value for each open key: the first term that needs any decides them.
		if at := slices.IndexFunc(fs, func(f filter) bool { return len(f.labels) > 0 }); at >= 0 {
			labels := fs[at].labels
			fs = slices.DeleteFunc(fs, func(f filter) bool { return len(f.labels) > 0 && !slices.Equal(f.labels, labels) })
			c.labels = append(c.labels, labels...)
		}
		byPool[i] = fs
	}
	zonal := make([]bool, len(pools))
	consider := func(o option) {
		if o.where &= byPool[o.pool.index].of(o.size); o.where != 0 && o.suits(c.shape) {
			c.wanted = append(c.wanted, o)
			zonal[o.pool.index] = zonal[o.pool.index] || o.where&^zoneless != 0
		}
	}
	if c.within != nil {
		p.classOf(c.within)
		c.wanted = make([]option, 0, len(c.within.wanted))
		for _, o := range c.within.wanted {
			consider(o)
		}
	} else {
		for _, o := range offers {
			consider(option{o, o.places})
		}
	}
	usable := make([]option, 0, len(c.wanted))
	for i := range c.wanted {
		o := &c.wanted[i]
		if zonal[o.pool.index] && len(o.size.Zones) > 0 {
			o.where &^= zoneless
		}
		if where := o.where &^ o.blocked; where != 0 && o.pool.unready == "" {
			usable = append(usable, option{o.offer, where})
		}
	}
	c.class = p.intern(usable)
	return c.class
}

// suits reports whether the offer has each extended resource of a pod, and no daemon on its host ports.
func (o *offer) suits(s *cluster.Shape) bool {
	for _, a := range s.Requests.Extended {
		if o.allocatable.Get(a.Name) <= o.daemons.requests.Get(a.Name) {
			return false
		}
	}
	return len(s.HostPorts) == 0 || o.daemons.clash(s) == nil
}

// clash returns a daemon that holds one of a pod's host ports, or nil.
func (d *daemonSet) clash(s *cluster.Shape) *cluster.Shape {
	for _, daemon := range d.shapes {
		if portsClash(s.HostPorts, daemon.HostPorts) {
			return daemon
		}
	}
	return nil
}

func portsClash(a, b []corev1.ContainerPort) bool {
	everywhere := func(ip string) bool { return ip == "" || ip == "0.0.0.0" || ip == "::" }
	for _, x := range a {
		for _, y := range b {
			if x.HostPort == y.HostPort && x.Protocol == y.Protocol && (x.HostIP == y.HostIP || everywhere(x.HostIP) || everywhere(y.HostIP)) {
				return true
			}
		}
	}
	return false
}

func (p *Planner) intern(options []option) *class {
	key := p.scratch[:0]
	for _, o := range options {
		key = binary.LittleEndian.AppendUint64(key, uint64(o.rank)<<32|uint64(o.where))
	}
	p.scratch = key
	c := p.classes[string(key)]
	if c == nil {
		c = &class{id: len(p.classes), options: options}
		p.classes[string(key)] = c
	}
	return c
}

// meet returns the options that two classes share.
func (p *Planner) meet(a, b *class) *class {
	if a == b {
		return a
	}
	c := p.meets[[2]*class{a, b}]
	if c == nil {
		var both []option
		rest := b.options
		for _, o := range a.options {
			for len(rest) > 0 && rest[0].rank < o.rank {
				rest = rest[1:]
			}
			if len(rest) > 0 && rest[0].offer == o.offer && rest[0].where&o.where != 0 {
				both = append(both, option{o.offer, rest[0].where & o.where})
			}
		}
		c = p.intern(both)
		p.meets[[2]*class{a, b}] = c
	}
	return c
}

// subset returns the options of c that keep wants, in the places that it returns.
func (p *Planner) subset(c *class, keep func(option) places) *class {
	var kept []option
	for _, o := range c.options {
		if o.where &= keep(o); o.where != 0 {
			kept = append(kept, o)
		}
	}
	return p.intern(kept)
}

// keepIf is every place or none.
func keepIf(keep bool) places {
	if keep {
		return ^places(0)
	}
	return 0
}

// first returns the best offer of the class that holds load, or nil.
func (c *class) first(load *pack.Vec) *offer {
	for _, o := range c.options {
		if load.Fits(&o.room) {
			return o.offer
		}
	}
	return nil
}

// whereOf returns the places in which the class has an offer.
func (c *class) whereOf(o *offer) places {
	if i, ok := slices.BinarySearchFunc(c.options, o.rank, func(o option, rank int) int { return o.rank - rank }); ok {
		return c.options[i].where
	}
	return 0
}

// valuesOf lists the values that the option's nodes can have for a key of the size or the place.
func (p *Planner) valuesOf(o option, key string, values []string) []string {
	add := func(labels map[string]string) {
		if v, ok := labels[key]; ok && !slices.Contains(values, v) {
			values = append(values, v)
		}
	}
	add(o.size.Labels())
	for place := range o.where.each() {
		add(p.geo.labels[place])
	}
	return values
}

// unmetMinValues returns a minValues of the pool that the options holding load fall short of, or nil.
func (p *Planner) unmetMinValues(pl *pool, c *class, load *pack.Vec) *minValues {
	for i, m := range pl.minValues {
		var values []string
		for _, o := range c.options {
			if len(values) < m.count && o.pool == pl && load.Fits(&o.room) {
				values = p.valuesOf(o, m.key, values)
			}
		}
		if len(values) < m.count {
			return &pl.minValues[i]
		}
	}
	return nil
}
