package soak

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/cmd/internal/endstate"
	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/timing"
)

// rogue writes as an engine with bugs would, once the real one has stopped.
type rogue struct {
	*world
	as client.Client
	// pod is one of cart's, which has a PDB, and node is where it runs.
	pod  *corev1.Pod
	node string
}

func (r rogue) propose(kind apis.Kind, decision *apis.Decision, wave apis.Wave) *apis.Proposal {
	wave.Since = metav1.Now()
	p := &apis.Proposal{ObjectMeta: metav1.ObjectMeta{GenerateName: "rogue-"},
		Spec:   apis.ProposalSpec{Kind: kind, Pools: []string{"default"}, Decision: decision, Change: apis.Change{PricePerHour: 0.1}},
		Status: apis.ProposalStatus{Phase: apis.Running, Waves: 1, Wave: &wave}}
	for _, node := range wave.Nodes {
		p.Spec.Change.Remove = append(p.Spec.Change.Remove, apis.Leaving{Node: node})
	}
	r.must(r.as.Create(r.t.Context(), p))
	return p
}

func (r rogue) launch(name, proposal string) {
	claim := sample.DefaultPool().Spec.Template.ToNodeClaim()
	claim.Name, claim.Labels = name, map[string]string{karpv1.NodePoolLabelKey: "default", apis.ProposalLabel: proposal}
	claim.Annotations = map[string]string{apis.OfferingsAnnotation: `[{"instanceType":"Standard_D8as_v5","capacityType":"on-demand"}]`}
	r.must(r.as.Create(r.t.Context(), claim))
}

func (r rogue) supervise(spec apis.SupervisionSpec) {
	r.Supervise(spec)
	time.Sleep(time.Minute)
}

func (r rogue) approval() *apis.Decision {
	return &apis.Decision{Verdict: apis.Approve, By: "ada", At: metav1.Now(), Reason: r.reason()}
}

func (r rogue) deleteClaim() {
	r.must(r.as.Delete(r.t.Context(), &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: claimOf(r.node)}}))
}

func (r rogue) editNode(patch string) {
	r.patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.node}}, "%s", patch)
}

var planted = []struct {
	bug   string
	found error
	plant func(rogue)
}{
	{"launches with no proposal", errUnapproved, func(r rogue) { r.launch("default-rogue", "") }},
	{"starts in ask mode", errUnapproved, func(r rogue) {
		r.supervise(apis.SupervisionSpec{Preset: apis.Supervised})
		r.propose(apis.ScaleUp, nil, apis.Wave{Stage: apis.Launching})
	}},
	{"deletes a node with no proposal", errUnapproved, rogue.deleteClaim},
	{"starts in a pause", errPaused, func(r rogue) {
		r.supervise(apis.SupervisionSpec{Preset: apis.Automatic, Pauses: []apis.Pause{{By: "ada", At: metav1.Now()}}})
		r.propose(apis.ScaleUp, r.approval(), apis.Wave{Stage: apis.Launching})
	}},
	{"buys more than was approved", errBeyond, func(r rogue) {
		d := r.approval()
		r.audit.allow(d.Reason, apis.Change{PricePerHour: 0.1})
		r.launch("default-dear", r.propose(apis.ScaleUp, d, apis.Wave{Stage: apis.Launching, Claims: []string{"default-dear"}}).Name)
	}},
	{"removes a node that was not approved", errBeyond, func(r rogue) {
		r.propose(apis.Drift, r.approval(), apis.Wave{Stage: apis.Launching, Nodes: []string{r.node}})
	}},
	{"ignores a budget", errBudget, func(r rogue) {
		r.patch(nodePool("default"), `{"spec":{"disruption":{"budgets":[{"nodes":"0"}]}}}`)
		r.propose(apis.Drift, nil, apis.Wave{Stage: apis.Launching, Nodes: []string{r.node}})
	}},
	{"ignores a limit", errLimit, func(r rogue) {
		r.patch(nodePool("default"), `{"spec":{"limits":{"cpu":8}}}`)
		r.launch("default-over", "")
	}},
	{"ignores the ceiling", errLimit, func(r rogue) {
		r.supervise(apis.SupervisionSpec{Preset: apis.Automatic, CeilingPerHour: 0.1})
		r.propose(apis.ScaleUp, nil, apis.Wave{Stage: apis.Launching})
	}},
	{"drains before the replacement has joined", errEarly, func(r rogue) {
		r.propose(apis.Drift, nil, apis.Wave{Stage: apis.Draining, Claims: []string{"default-slow"}})
	}},
	{"drains with no room elsewhere", errEarly, func(r rogue) {
		wave := apis.Wave{Stage: apis.Draining}
		for _, vm := range r.Azure.VMs() {
			wave.Nodes = append(wave.Nodes, vm.Name)
		}
		r.propose(apis.Repair, nil, wave)
	}},
	{"evicts before the drain", errEarly, func(r rogue) {
		r.must(r.as.SubResource("eviction").Create(r.t.Context(), r.pod, &policyv1.Eviction{}))
	}},
	{"deletes a pod past its PDB", errGuard, func(r rogue) {
		r.deleteClaim()
		r.must(r.as.Delete(r.t.Context(), r.pod))
	}},
	{"leaks a VM", endstate.ErrLeak, func(r rogue) {
		r.Azure.Seed(emulator.Seed{Claim: "default-leak", Offering: r.Azure.VMs()[0].Offering})
	}},
	{"leaks a NIC", endstate.ErrLeak, func(r rogue) { r.Azure.Seed(emulator.Seed{Claim: "default-leak", OnlyNIC: true}) }},
	{"leaves a taint", endstate.ErrMark, func(r rogue) {
		r.editNode(fmt.Sprintf(`{"spec":{"taints":[{"key":%q,"effect":"NoSchedule"}]}}`, apis.LeavingTaint))
	}},
	{"leaves a cordon", endstate.ErrMark, func(r rogue) { r.editNode(`{"spec":{"unschedulable":true}}`) }},
	{"leaves pods pending", endstate.ErrPending, func(r rogue) { r.scale("cart", 41) }},
	{"leaves a wave open", endstate.ErrUnfinished, func(r rogue) { r.propose(apis.ScaleUp, nil, apis.Wave{Stage: apis.Joining}) }},
	{"leaves an extra replica", errReplicas, func(r rogue) { r.patch(deployment("cart"), `{"spec":{"replicas":4}}`) }},
	{"loses the history", endstate.ErrHistory, func(r rogue) { r.must(r.as.DeleteAllOf(r.t.Context(), &apis.Proposal{})) }},
	{"loses a decision", endstate.ErrHistory, func(r rogue) {
		r.must(r.as.Delete(r.t.Context(), r.propose(apis.ScaleUp, r.approval(), apis.Wave{Stage: apis.Joining})))
	}},
	{"keeps writing", errRestless, func(r rogue) {
		r.running.Go(func() {
			for timing.Sleep(r.t.Context(), time.Hour) == nil {
				_ = r.as.Update(r.t.Context(), r.pod) // a refused write counts too
			}
		})
	}},
}

func TestEachCheckFindsItsPlantedBug(t *testing.T) {
	for _, p := range planted {
		t.Run(p.bug, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				r := newRogue(w)
				if err := errors.Join(w.endState(), w.audit.verdict()); err != nil {
					w.t.Fatalf("before the bug: %v", err)
				}
				p.plant(r)
				if err := errors.Join(w.rest(), w.audit.verdict()); !errors.Is(err, p.found) {
					w.t.Errorf("want %q, and the checks found: %v", p.found, err)
				}
			})
		})
	}
}

// newRogue lets the real engine find nodes for cart alone.
func newRogue(w *world) rogue {
	w.Supervise(apis.SupervisionSpec{Preset: apis.Automatic})
	w.Cluster.Add(sample.DefaultPool())
	w.patch(nodePool("default"), `{"spec":{"limits":{"cpu":100}}}`)
	for _, name := range workloads {
		w.scale(name, 0)
	}
	w.scale("cart", 3)
	time.Sleep(10 * time.Minute)
	w.engines.leader().kill()
	var pods corev1.PodList
	w.must(w.api.List(w.t.Context(), &pods, client.MatchingLabels{"app": "cart"}))
	return rogue{w, w.Cluster.Client(enginePrefix + "rogue"), &pods.Items[0], pods.Items[0].Spec.NodeName}
}
