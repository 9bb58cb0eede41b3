package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// fleet joins Nodes, NodeClaims and pods, and rebuilds only the nodes that changed.
type fleet struct {
	nodes  map[string]*corev1.Node
	claims map[string]*karpv1.NodeClaim
	slots  map[string]map[string]int
	pods   map[key]*Pod
	// bound lists the pods of each node name in order; unbound is those of no node.
	bound   map[string][]*Pod
	unbound map[key]*Pod
	shapes  map[string]*sharedShape
	// podEvent is when a pod was last seen to come to or leave a node. It stays
	// empty unless live is set, since a first listing says nothing about time.
	podEvent map[string]time.Time
	live     bool

	newestDaemon   map[key]*Pod
	daemonsChanged bool

	list        []*Node
	waiting     []*Pod
	touched     map[string]bool
	rejoin      bool
	waitingMove bool
}

type sharedShape struct {
	*Shape
	pods int
}

func newFleet() fleet {
	return fleet{
		nodes: map[string]*corev1.Node{}, claims: map[string]*karpv1.NodeClaim{}, slots: map[string]map[string]int{},
		pods: map[key]*Pod{}, bound: map[string][]*Pod{}, unbound: map[key]*Pod{}, shapes: map[string]*sharedShape{},
		podEvent: map[string]time.Time{}, newestDaemon: map[key]*Pod{}, touched: map[string]bool{},
	}
}

func (f *fleet) setNode(n *corev1.Node, present bool) {
	f.rejoin = true
	if !present {
		delete(f.nodes, n.Name)
		delete(f.podEvent, n.Name)
		return
	}
	n.Status.Images, n.Status.Addresses, n.Status.RuntimeHandlers = nil, nil, nil
	n.Labels = interned(n.Labels)
	f.nodes[n.Name] = n
}

func (f *fleet) setClaim(c *karpv1.NodeClaim, present bool) {
	f.rejoin = true
	if !present {
		delete(f.claims, c.Name)
		return
	}
	c.Labels = interned(c.Labels)
	f.claims[c.Name] = c
}

// interned shares the text of labels, which nodes mostly have in common.
func interned(labels map[string]string) map[string]string {
	out := make(map[string]string, len(labels))
	for k, v := range labels {
		out[unique.Make(k).Value()] = unique.Make(v).Value()
	}
	return out
}

func (f *fleet) setSlots(n *storagev1.CSINode, present bool) {
	f.touched[n.Name] = true
	if !present {
		delete(f.slots, n.Name)
		return
	}
	slots := map[string]int{}
	for _, d := range n.Spec.Drivers {
		if d.Allocatable != nil && d.Allocatable.Count != nil {
			slots[d.Name] = int(*d.Allocatable.Count)
		}
	}
	f.slots[n.Name] = slots
}

// setPod stores p, or forgets the pod if p is nil, and reports whether that changed anything.
func (f *fleet) setPod(k key, p *Pod) bool {
	old := f.pods[k]
	if old == nil && p == nil || old != nil && p != nil && old.same(p) {
		return false
	}
	if p != nil {
		shared := f.shapes[p.Key]
		if shared == nil {
			shared = &sharedShape{Shape: p.Shape}
			f.shapes[p.Key] = shared
		}
		shared.pods++
		p.Shape, k.namespace = shared.Shape, shared.Namespace
	}
	if old != nil {
		f.unplace(k, old)
	}
	if p != nil {
		f.place(k, p)
	}
	if f.live && (old == nil || p == nil || old.UID != p.UID || old.Node != p.Node || !old.Deleting.Equal(p.Deleting)) {
		for _, pod := range []*Pod{old, p} {
			if pod != nil && !pod.Daemon() && f.nodes[pod.Node] != nil {
				f.podEvent[pod.Node] = time.Now()
			}
		}
	}
	return true
}

func (p *Pod) same(o *Pod) bool {
	return p.Key == o.Key && p.UID == o.UID && p.Node == o.Node && p.Nominated == o.Nominated && p.Ready == o.Ready &&
		p.Unschedulable == o.Unschedulable && p.Started.Equal(o.Started) && p.Deleting.Equal(o.Deleting) &&
		slices.Equal(p.Claims, o.Claims) && slices.Equal(p.Invited, o.Invited)
}

func comparePod(p *Pod, k key) int { return key{p.Namespace, p.Name}.compare(k) }

func (f *fleet) place(k key, p *Pod) {
	f.pods[k] = p
	if p.Daemon() {
		owner := key{p.Namespace, p.Owner.Name}
		if newest := f.newestDaemon[owner]; newest == nil || !p.Created.Before(newest.Created) {
			f.newestDaemon[owner] = p
			f.daemonsChanged = f.daemonsChanged || newest == nil || newest.Key != p.Key
		}
	}
	if p.Node == "" {
		f.unbound[k], f.waitingMove = p, true
		return
	}
	i, _ := slices.BinarySearchFunc(f.bound[p.Node], k, comparePod)
	f.bound[p.Node], f.touched[p.Node] = slices.Insert(f.bound[p.Node], i, p), true
}

func (f *fleet) unplace(k key, p *Pod) {
	delete(f.pods, k)
	if f.shapes[p.Key].pods--; f.shapes[p.Key].pods == 0 {
		delete(f.shapes, p.Key)
	}
	if p.Node == "" {
		delete(f.unbound, k)
		f.waitingMove = true
		return
	}
	i, _ := slices.BinarySearchFunc(f.bound[p.Node], k, comparePod)
	f.bound[p.Node], f.touched[p.Node] = slices.Delete(f.bound[p.Node], i, i+1), true
	if len(f.bound[p.Node]) == 0 {
		delete(f.bound, p.Node)
	}
}

func (f *fleet) snapshot() ([]*Node, []*Pod) {
	if f.waitingMove {
		f.waiting = slices.SortedFunc(maps.Values(f.unbound), func(a, b *Pod) int { return comparePod(a, key{b.Namespace, b.Name}) })
	}
	if f.rejoin {
		f.list = f.join()
	} else if len(f.touched) > 0 {
		f.list = slices.Clone(f.list)
	}
	for i, n := range f.list {
		if f.touched[n.Name] {
			f.list[i] = f.withPods(*n)
		}
	}
	clear(f.touched)
	f.rejoin, f.waitingMove = false, false
	return f.list, f.waiting
}

func (f *fleet) withPods(n Node) *Node {
	if n.Object == nil {
		return &n
	}
	n.Pods, n.DiskSlots, n.Requested = slices.Clone(f.bound[n.Name]), f.slots[n.Name], Resources{}
	for _, p := range n.Pods {
		n.Requested = n.Requested.Add(p.Requests)
		if !p.Daemon() && p.Started.After(n.LastPodEvent) {
			n.LastPodEvent = p.Started
		}
	}
	if seen := f.podEvent[n.Name]; seen.After(n.LastPodEvent) {
		n.LastPodEvent = seen
	}
	return &n
}

// join pairs Nodes with claims. Azure varies the case of IDs. A Node that appears before its
// claim records a provider ID is recognised by its name, or it would be counted twice.
func (f *fleet) join() []*Node {
	type pair struct {
		node  *corev1.Node
		claim *karpv1.NodeClaim
	}
	previous := make(map[pair]*Node, len(f.list))
	taken := make(map[*karpv1.NodeClaim]bool, len(f.claims))
	list := make([]*Node, 0, len(f.nodes))
	done := make(map[*corev1.Node]bool, len(f.nodes))
	for _, n := range f.list {
		previous[pair{n.Object, n.Claim}] = n
		if n.Object != nil && n.Claim != nil && f.nodes[n.Name] == n.Object && f.claims[n.Claim.Name] == n.Claim {
			list, taken[n.Claim], done[n.Object] = append(list, n), true, true
		}
	}
	add := func(node *corev1.Node, claim *karpv1.NodeClaim) {
		n := previous[pair{node, claim}]
		if n == nil {
			n = newNode(node, claim)
			f.touched[n.Name] = true
		}
		list, taken[claim] = append(list, n), true
	}
	byID := map[string]*karpv1.NodeClaim{}
	for _, c := range f.claims {
		if !taken[c] && c.Status.ProviderID != "" {
			byID[strings.ToLower(c.Status.ProviderID)] = c
		}
	}
	for _, node := range f.nodes {
		if done[node] {
			continue
		}
		claim := byID[strings.ToLower(node.Spec.ProviderID)]
		if name, ok := ClaimNameOf(node); ok && claim == nil {
			if c := f.claims[name]; c != nil && (c.Status.ProviderID == "" || node.Spec.ProviderID == "") {
				claim = c
			}
		}
		if taken[claim] {
			claim = nil
		}
		add(node, claim)
	}
	for _, c := range f.claims {
		if !taken[c] {
			add(nil, c)
		}
	}
	slices.SortFunc(list, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	return list
}
