package tui

import (
	"cmp"
	"slices"

	"github.com/joiner-aks/joiner/engine/view"
)

// A subject is what a row or a page is about. The zero subject is nothing.
type subject struct {
	ref      view.Ref
	proposal *view.Proposal
	node     *view.Node
	pod      *view.Pod
	// pending is set for a waiting workload, and for each of its pods.
	pending *view.Pending
	pool    *view.Pool
	size    *view.Size
	event   *view.Event
	alert   *view.Alert
	context string
}

func aboutProposal(p *view.Proposal) subject {
	return subject{ref: view.Ref{Type: view.ProposalRef, Name: p.ID}, proposal: p}
}

func aboutNode(n *view.Node) subject {
	if n.Name == n.Claim {
		return aboutClaim(n)
	}
	return subject{ref: view.Ref{Type: view.NodeRef, Name: n.Name}, node: n}
}

func aboutClaim(n *view.Node) subject {
	return subject{ref: view.Ref{Type: view.ClaimRef, Name: n.Claim}, node: n}
}

func aboutPod(p *view.Pod, group *view.Pending) subject {
	return subject{ref: view.Ref{Type: view.PodRef, Name: p.ID()}, pod: p, pending: group}
}

// aboutPending lets the first pod of a workload stand for all of them.
func aboutPending(group *view.Pending) subject {
	if len(group.Pods) == 0 {
		return subject{pending: group}
	}
	return aboutPod(group.Pods[0], group)
}

func aboutPool(p *view.Pool) subject {
	return subject{ref: view.Ref{Type: view.PoolRef, Name: p.Name}, pool: p}
}

func aboutSize(s *view.Size) subject {
	return subject{ref: view.Ref{Type: view.SizeRef, Name: s.Name}, size: s}
}

func openProposal(v *view.View, id string) *view.Proposal {
	for _, p := range v.Proposals {
		if p.ID == id {
			return p
		}
	}
	return nil
}

func nodeNamed(v *view.View, name string) *view.Node {
	if i, ok := slices.BinarySearchFunc(v.Nodes, name, func(n *view.Node, name string) int { return cmp.Compare(n.Name, name) }); ok {
		return v.Nodes[i]
	}
	if i := slices.IndexFunc(v.Nodes, func(n *view.Node) bool { return n.Claim == name }); i >= 0 && name != "" {
		return v.Nodes[i]
	}
	return nil
}

func sizeNamed(v *view.View, name string) *view.Size {
	for i := range v.Sizes {
		if v.Sizes[i].Name == name {
			return &v.Sizes[i]
		}
	}
	return nil
}

// resolve finds what ref points at. For a pod that may take a look at every pod.
func resolve(v *view.View, ref view.Ref) (s subject, ok bool) {
	switch ref.Type {
	case view.ProposalRef:
		if p := openProposal(v, ref.Name); p != nil {
			return aboutProposal(p), true
		}
		for i := range v.History {
			if e := &v.History[i]; e.ID == ref.Name && e.Proposal != nil {
				return aboutProposal(e.Proposal), true
			}
		}
	case view.NodeRef, view.ClaimRef:
		if n := nodeNamed(v, ref.Name); n != nil {
			return subject{ref: ref, node: n}, true
		}
	case view.PoolRef:
		for i := range v.Pools {
			if v.Pools[i].Name == ref.Name {
				return aboutPool(&v.Pools[i]), true
			}
		}
	case view.SizeRef:
		if size := sizeNamed(v, ref.Name); size != nil {
			return aboutSize(size), true
		}
	case view.PodRef:
		for row := range allPods(v) {
			if n := len(ref.Name) - len(row.Name); n > 0 && ref.Name[n:] == row.Name && row.ID() == ref.Name {
				return aboutPod(row.Pod, row.group), true
			}
		}
	}
	return subject{ref: ref}, false
}

// again finds the subject in a newer View. A pod that has a node never gets another.
func (s subject) again(v *view.View) (subject, bool) {
	if s.pod == nil || s.pod.Node == "" {
		return resolve(v, s.ref)
	}
	if n := nodeNamed(v, s.pod.Node); n != nil {
		if i := slices.IndexFunc(n.Pods, func(p *view.Pod) bool { return p.UID == s.pod.UID }); i >= 0 {
			return aboutPod(n.Pods[i], nil), true
		}
	}
	return s, false
}

// links lists where a subject leads, the likeliest first: pod to proposal to claim to node.
func (s subject) links() (refs []view.Ref) {
	const most = 20
	add := func(t view.Type, names ...string) {
		for _, name := range names {
			if ref := (view.Ref{Type: t, Name: name}); len(refs) < most && name != "" && ref != s.ref && !slices.Contains(refs, ref) {
				refs = append(refs, ref)
			}
		}
	}
	switch {
	case s.alert != nil:
		add(s.alert.Cause.Type, s.alert.Cause.Name)
	case s.event != nil:
		add(view.NodeRef, s.event.Nodes...)
	case s.pending != nil:
		for _, ref := range s.pending.ServedBy {
			add(ref.Type, ref.Name)
		}
	case s.pod != nil:
		add(view.NodeRef, s.pod.Node)
	case s.proposal != nil:
		if wave := s.proposal.Status.Wave; wave != nil {
			add(view.ClaimRef, wave.Claims...)
		}
		add(view.ClaimRef, s.proposal.Status.Added...)
		for _, n := range s.proposal.Remove {
			add(view.NodeRef, n.Node)
		}
		for _, l := range s.proposal.Launch {
			add(view.SizeRef, l.InstanceType)
		}
		add(view.PoolRef, s.proposal.Pools...)
	case s.node != nil:
		if s.node.Name != s.node.Claim {
			add(view.NodeRef, s.node.Name)
		}
		add(view.ProposalRef, s.node.Proposal)
		add(view.ClaimRef, s.node.Claim)
		add(view.PoolRef, s.node.Pool)
		add(view.SizeRef, s.node.InstanceType)
	}
	return refs
}

func (s subject) title() string {
	switch {
	case s.alert != nil:
		return string(s.alert.Severity)
	case s.event != nil:
		return s.event.Action + " at " + clock(s.event.At)
	case s.ref.Name == "" && s.pending != nil:
		return s.pending.Workload
	}
	return string(s.ref.Type) + " " + s.ref.Name
}

// description is all that the View knows of the subject, the most telling first.
func (s subject) description(v *view.View, width int) []line {
	switch {
	case s.alert != nil:
		return wrap(nil, plain, s.alert.Text, width)
	case s.event != nil:
		return describeEvent(s.event, width)
	case s.proposal != nil:
		return describeProposal(v, s.proposal, width)
	case s.node != nil:
		return describeNode(s.node, width)
	case s.pending != nil:
		return describePending(v, s.pending, width)
	case s.pod != nil:
		return describePod(s.pod, width)
	case s.pool != nil:
		return describePool(s.pool, width)
	case s.size != nil:
		return describeSize(s.size, width)
	}
	return nil
}

// preview describes the selected row under its list.
func (m *model) preview(s subject, width, height int) []line {
	if height < 2 {
		return nil
	}
	lines, note := s.description(m.view, width), line(nil)
	if len(lines) > height-1 {
		lines, note = lines[:height-1], text(dim, "enter for more")
		// A heading with nothing under it but the names of its columns is only noise.
		if i := slices.IndexFunc(lines[max(0, height-3):], isRule); i >= 0 && width < twoColumns {
			lines = lines[:max(0, height-3)+i]
		}
	}
	return append([]line{rule(text(plain, s.title()), note, width)}, lines...)
}

// twoColumns is the width from which a description is set in two columns.
const twoColumns = 150

// half is the width of each block that sideBySide takes.
func half(width int) int {
	if width < twoColumns {
		return width
	}
	return width/2 - 2
}

// sideBySide sets two blocks in columns on a wide screen, and one under the other on a narrow one.
func sideBySide(left, right []line, width int) []line {
	if width < twoColumns || len(right) == 0 {
		return slices.Concat(left, right)
	}
	for i := range left {
		left[i] = left[i].clip(half(width))
	}
	return beside(left, width-half(width), right)
}
