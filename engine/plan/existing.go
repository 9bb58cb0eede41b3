package plan

import (
	"slices"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// visit is what one attempt has done to a host.
type visit struct {
	free   cluster.Resources
	closed bool
	// came and went are the pods that it has placed there, and taken away.
	came, went []*cluster.Pod
	disks      map[string]int
}

func (a *attempt) visit(h *host) *visit {
	if h.visit == nil {
		a.prepare(h)
		h.visit = &visit{free: h.free, closed: h.Leaving || a.Avoid != nil && a.Avoid(h.Node)}
		a.visited = append(a.visited, h)
	}
	return h.visit
}

// vacate closes the removed hosts and gives back what the moved pods held.
func (a *attempt) vacate() {
	for _, h := range a.removed {
		a.visit(h).closed = true
	}
	for _, pod := range a.moved {
		h := a.fleet.byName[pod.Node]
		v := a.visit(h)
		v.free, v.went = v.free.Add(pod.Requests), append(v.went, pod)
		v.attach(a.volumesOf(pod).drivers, -1)
		a.fleet.set(h, v.free)
	}
}

func (v *visit) attach(drivers []string, n int) {
	for _, d := range drivers {
		if v.disks == nil {
			v.disks = map[string]int{}
		}
		v.disks[d] += n
	}
}

// leave collects the placements and restores the fleet for the next attempt.
func (a *attempt) leave() {
	slices.SortFunc(a.visited, func(a, b *host) int { return a.index - b.index })
	for _, h := range a.visited {
		if len(h.visit.came) > 0 {
			a.existing = append(a.existing, Placement{h.Node, h.visit.came})
		}
		if h.visit.closed || len(h.visit.came)+len(h.visit.went) > 0 {
			a.fleet.set(h, h.free)
		}
		h.visit = nil
	}
}

// takes reports whether a host has the labels, room, ports and disk slots for one more pod of g.
func (a *attempt) takes(h *host, g *group, c *choice) bool {
	if !a.fleet.accepts(c, h) {
		return false
	}
	v := a.visit(h)
	if v.closed || !g.Requests.Fits(v.free) {
		return false
	}
	for _, driver := range g.volumes.drivers {
		if spare, limited := a.spareSlots(h, driver); limited && v.disks[driver]+g.volumes.count(driver) > spare {
			return false
		}
	}
	if len(g.HostPorts) == 0 {
		return true
	}
	clash := func(pod *cluster.Pod) bool { return portsClash(g.HostPorts, pod.HostPorts) }
	return !portsClash(g.HostPorts, h.ports) && !slices.ContainsFunc(v.came, clash) &&
		!slices.ContainsFunc(h.Pods, func(pod *cluster.Pod) bool { return clash(pod) && !slices.Contains(v.went, pod) })
}

// seat puts the next pod of g on a host.
func (a *attempt) seat(g *group, st *stance, h *host) {
	v := h.visit
	v.free, v.came = v.free.Sub(g.Requests), append(v.came, a.next(g, 1)...)
	v.attach(g.volumes.drivers, 1)
	a.fleet.set(h, v.free)
	g.count(st, spot{host: h})
}

// finder walks the hosts once for the pods of one group and stance.
type finder struct {
	from int
	// parked holds the hosts that only their domains ruled out, which a later pod may find
	// otherwise. Hosts in the same domains share a list, so one test answers for all of them.
	parked [][]*host
}

// find returns a host for the next pod of g, or nil.
func (a *attempt) find(f *finder, g *group, st *stance) *host {
	suits := func(h *host) bool { return a.takes(h, g, st.choice) && a.broken(g, st, spot{host: h}, true) == nil }
	for i := range f.parked {
		for hosts := &f.parked[i]; len(*hosts) > 0 && a.broken(g, st, spot{host: (*hosts)[0]}, false) == nil; *hosts = (*hosts)[1:] {
			if suits((*hosts)[0]) {
				return (*hosts)[0]
			}
		}
	}
	for need := headroomOf(g.Requests); ; f.from++ {
		h := a.fleet.next(f.from, need)
		if h == nil {
			f.from = len(a.fleet.leaves)
			return nil
		}
		if f.from = h.leaf; !a.fleet.accepts(st.choice, h) {
			continue
		}
		if a.visit(h).closed {
			a.fleet.set(h, cluster.Resources{}) // so that no later group has to pass it
			continue
		}
		if i := slices.IndexFunc(f.parked, func(hosts []*host) bool { return len(hosts) > 0 && sameDomains(g, st, h, hosts[0]) }); i >= 0 {
			f.parked[i] = append(f.parked[i], h)
		} else if a.broken(g, st, spot{host: h}, false) != nil {
			f.parked = append(f.parked, []*host{h})
		} else if suits(h) {
			return h
		}
	}
}

func sameDomains(g *group, st *stance, a, b *host) bool {
	differs := func(sc *scope) bool { return !sc.axis.hostname && sc.domainOf[a.index] != sc.domainOf[b.index] }
	return !slices.ContainsFunc(st.rules, func(r boundRule) bool { return differs(r.scope) }) &&
		!slices.ContainsFunc(g.counted, func(c *counter) bool { return differs(c.scope) })
}
