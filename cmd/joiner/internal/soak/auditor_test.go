package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/joiner/internal/sandbox"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/sim"
)

// auditor keeps its own copy of the cluster, and judges each write as it is stored.
type auditor struct {
	timeline *timeline
	catalog  *catalog.Catalog

	mu        sync.Mutex
	nodes     map[string]*corev1.Node
	pods      map[string]*corev1.Pod
	pdbs      map[string]*policyv1.PodDisruptionBudget
	pools     map[string]*karpv1.NodePool
	claims    map[string]*karpv1.NodeClaim
	proposals map[string]*apis.Proposal
	settings  []settings

	// allowed holds what the operator was shown, by the reason that they gave.
	allowed map[string]apis.Change
	// lost holds the nodes that Azure takes away, and removals the pods that an engine has asked to remove.
	lost     map[string]bool
	removals map[string]removal
	// offerings holds those of every claim that there has been, and reasons those of every stored decision.
	offerings map[string][]apis.Offering
	reasons   map[string]bool
	// shifted is when room last shrank: a pod was bound, or a node closed.
	shifted time.Time

	wroteAt  time.Time
	wrote    string
	counts   map[string]int
	breaches []error
	// breached closes at the first.
	breached chan struct{}
}

// settings is one version of the Supervision.
type settings struct {
	apis.SupervisionSpec
	since time.Time
}

type removal struct {
	at      time.Time
	evicted bool
}

func newAuditor(s *sandbox.Sandbox, tl *timeline) *auditor {
	a := &auditor{timeline: tl, catalog: s.Catalog, nodes: map[string]*corev1.Node{}, pods: map[string]*corev1.Pod{},
		pdbs: map[string]*policyv1.PodDisruptionBudget{}, pools: map[string]*karpv1.NodePool{}, claims: map[string]*karpv1.NodeClaim{},
		proposals: map[string]*apis.Proposal{}, allowed: map[string]apis.Change{}, lost: map[string]bool{}, removals: map[string]removal{},
		offerings: map[string][]apis.Offering{}, reasons: map[string]bool{}, counts: map[string]int{}, breached: make(chan struct{})}
	s.Cluster.Observe(a.stored)
	s.Cluster.Intercept(a.requested)
	return a
}

func (a *auditor) lock() (unlock func()) {
	a.mu.Lock()
	return a.mu.Unlock
}

func (a *auditor) breach(rule error, format string, args ...any) {
	err := fmt.Errorf("%w: %s", rule, fmt.Sprintf(format, args...))
	a.timeline.note("BREACH", "%v", err)
	if a.breaches = append(a.breaches, err); len(a.breaches) == 1 {
		close(a.breached)
	}
}

func (a *auditor) verdict() error {
	defer a.lock()()
	return errors.Join(a.breaches...)
}

// tally says how much there was to judge.
func (a *auditor) tally() string {
	defer a.lock()()
	return fmt.Sprintf("%.0f hours, %v", time.Since(a.settings[0].since).Hours(), a.counts)
}

func (a *auditor) allow(reason string, shown apis.Change) {
	defer a.lock()()
	a.allowed[reason] = shown
}

func (a *auditor) lose(node string) {
	defer a.lock()()
	a.lost[node] = true
}

func (a *auditor) lastWrite() (time.Time, string) {
	defer a.lock()()
	return a.wroteAt, a.wrote
}

// records lists what the history must hold.
func (a *auditor) records() (claims, reasons []string) {
	defer a.lock()()
	return slices.Sorted(maps.Keys(a.offerings)), slices.Sorted(maps.Keys(a.reasons))
}

// mostWrites is several times what a seed takes, and ends one that has run away.
const mostWrites = 6000

func (a *auditor) requested(r sim.Request) error {
	if !r.IsWrite() || !strings.HasPrefix(r.User, enginePrefix) || r.Resource == "leases" {
		return nil
	}
	defer a.lock()()
	a.wroteAt, a.wrote = time.Now(), r.Verb+" of "+r.Resource+" "+r.Name
	if a.counts["writes"]++; a.counts["writes"] == mostWrites {
		a.breach(errRestless, "%d writes, the last a %s", mostWrites, a.wrote)
	}
	if evicted := r.Subresource == "eviction"; r.Resource == "pods" && (evicted || r.Verb == "delete") {
		a.removals[r.Name] = removal{time.Now(), evicted}
	}
	return nil
}

func (a *auditor) stored(before, after client.Object) {
	defer a.lock()()
	obj := after
	if obj == nil {
		obj = before
	}
	// leaves is true of the write that begins a deletion.
	leaves := before != nil && before.GetDeletionTimestamp() == nil && (after == nil || after.GetDeletionTimestamp() != nil)
	switch name := obj.GetName(); obj.GetObjectKind().GroupVersionKind().Kind {
	case "Pod":
		if r := a.removals[name]; leaves && r.at.Equal(time.Now()) {
			a.judgeRemoval(before.(*corev1.Pod), r.evicted)
		}
		if was, is := track(a.pods, name, after); is != nil && (was == nil || was.Spec.NodeName != is.Spec.NodeName) {
			a.shifted = time.Now()
		}
	case "Node":
		if was, is := track(a.nodes, name, after); was != nil && open(was) && !open(is) {
			a.shifted = time.Now()
		}
	case "PodDisruptionBudget":
		track(a.pdbs, name, after)
	case "NodePool":
		track(a.pools, name, after)
	case "NodeClaim":
		if was, is := track(a.claims, name, after); was == nil && is != nil {
			a.judgeLaunch(is)
		} else if leaves {
			a.judgeDeletion(was)
		}
	case "Proposal":
		if was, is := track(a.proposals, name, after); is != nil {
			a.judgeProposal(was, is)
		}
	case "Supervision":
		spec := typed[apis.Supervision](after).Spec
		a.settings = append(a.settings, settings{spec, time.Now()})
		for _, entry := range spec.Log {
			if entry.Reason != "" {
				a.reasons[entry.Reason] = true
			}
		}
	}
}

// track brings one object of a table up to date.
func track[T any](table map[string]*T, name string, after client.Object) (was, is *T) {
	if was = table[name]; after == nil {
		delete(table, name)
		return was, nil
	}
	table[name] = typed[T](after)
	return was, table[name]
}

func typed[T any](obj client.Object) *T {
	loose, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return any(obj).(*T)
	}
	out := new(T)
	data, err := json.Marshal(loose.Object)
	utilruntime.Must(errors.Join(err, json.Unmarshal(data, out)))
	return out
}
