package cluster_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
)

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{"cpu": resource.MustParse(amount)}
}

func node(name string) *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}} }

func claim(name, providerID string) *karpv1.NodeClaim {
	return &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}},
		Status: karpv1.NodeClaimStatus{ProviderID: providerID}}
}

// joined is the Node of a claim as its kubelet registers it.
func joined(claim, providerID string) *corev1.Node {
	n := node("aks-" + claim)
	n.Spec = corev1.NodeSpec{ProviderID: providerID, Taints: []corev1.Taint{karpv1.UnregisteredNoExecuteTaint}}
	return n
}

func pod(name, node, request string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: cpu(request)}}}}}
}

func describe(snap *cluster.Snapshot) string {
	var text strings.Builder
	list := func(pods []*cluster.Pod) {
		for _, p := range pods {
			fmt.Fprintf(&text, " %s=%d", p.Name, p.Requests.MilliCPU)
		}
		text.WriteString("\n")
	}
	for _, n := range snap.Nodes {
		fmt.Fprintf(&text, "%s node=%t claim=%t cpu=%d", n.Name, n.Object != nil, n.Claim != nil, n.Requested.MilliCPU)
		list(n.Pods)
	}
	list(snap.Unbound)
	return text.String()
}

func TestAnyHistoryGivesTheSnapshotOfItsEndAndChangesNoEarlierOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "pick") }
		state, present, taken := cluster.NewState(), map[string]client.Object{}, map[*cluster.Snapshot]string{}
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			name := pick("a", "b", "c")
			obj := map[string]client.Object{
				"node":  joined(name, pick("", "vm/"+name)),
				"claim": claim(name, pick("", "VM/"+name, "other/"+name)),
				"pod":   pod(name+pick("1", "2"), pick("", "aks-a", "aks-b"), pick("1", "2")),
			}[pick("node", "claim", "pod")]
			if key := fmt.Sprintf("%T %s", obj, obj.GetName()); pick("put", "put", "remove") == "put" {
				present[key] = obj.DeepCopyObject().(client.Object)
				state.Put(obj)
			} else {
				delete(present, key)
				state.Remove(obj)
			}
			if rapid.Bool().Draw(t, "look") {
				taken[state.Snapshot()] = describe(state.Snapshot())
			}
		}
		if got, want := describe(state.Snapshot()), describe(cluster.NewState(slices.Collect(maps.Values(present))...).Snapshot()); got != want {
			t.Fatalf("got\n%swant\n%s", got, want)
		}
		for snap, was := range taken {
			if describe(snap) != was {
				t.Fatalf("a snapshot changed from\n%sto\n%s", was, describe(snap))
			}
		}
	})
}

func TestNodesAndClaimsAreJoinedOnlyWhenTheyAreOneMachine(t *testing.T) {
	for name, c := range map[string]struct {
		node  *corev1.Node
		claim *karpv1.NodeClaim
		want  int
	}{
		"IDs that differ in case":           {joined("other", "azure:///RG/a"), claim("a", "azure:///rg/a"), 1},
		"a Node ahead of its claim":         {joined("a", "azure:///rg/a"), claim("a", ""), 1},
		"the same name on another VM":       {joined("a", "azure:///rg/b"), claim("a", "azure:///rg/a"), 2},
		"a claim named after an agent node": {node("aks-system-0"), claim("system-0", ""), 2},
	} {
		if got := cluster.NewState(c.node, c.claim).Snapshot(); len(got.Nodes) != c.want {
			t.Errorf("%s:\n%s", name, describe(got))
		}
	}
}

func TestAStartingNodeLooksAsItWillWhenInitialized(t *testing.T) {
	c, n := claim("a", "vm/a"), joined("a", "vm/a")
	c.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	c.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("4"), "nvidia.com/gpu": resource.MustParse("1")}
	n.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("3800m"), "nvidia.com/gpu": resource.MustParse("0")}
	n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: "cilium", Effect: corev1.TaintEffectNoSchedule})
	got := cluster.NewState(c, n).Snapshot().Node("aks-a")
	if got.Initialized || got.Pool != "default" || !slices.Equal(got.Taints, c.Spec.Taints) || got.Allocatable.MilliCPU != 3800 || got.Allocatable.Get("nvidia.com/gpu") != 1 {
		t.Errorf("got %+v", got)
	}
	if undeclared := got.Undeclared(); len(undeclared) != 1 || undeclared[0].Key != "cilium" {
		t.Errorf("undeclared taints: %v", undeclared)
	}
}

func TestCase39FinishedPodsUseNothing(t *testing.T) {
	state := cluster.NewState(node("n"), pod("running", "n", "1"))
	for i := range 5 {
		state.Put(pod(fmt.Sprint("job", i), "n", "1"))
		done := pod(fmt.Sprint("job", i), "n", "1")
		done.Status.Phase = corev1.PodSucceeded
		state.Put(done)
	}
	if got := state.Snapshot().Node("n").Requested; got.Pods != 1 || got.MilliCPU != 1000 {
		t.Errorf("requested: %+v", got)
	}
}

func TestOnlyWhatChangedIsRebuilt(t *testing.T) {
	state := cluster.NewState(node("a"), node("b"), pod("p", "a", "1"), pod("q", "b", "1"))
	before := state.Snapshot()
	if state.Put(pod("p", "a", "1")); state.Snapshot() != before {
		t.Error("a change that joiner does not keep made a new snapshot")
	}
	state.Put(pod("r", "a", "1"))
	state.Put(node("c"))
	after := state.Snapshot()
	if after.Node("b") != before.Node("b") || after.Node("a").Pods[1].Shape != before.Node("b").Pods[0].Shape {
		t.Error("an untouched node was rebuilt, or like pods do not share their shape")
	}
}

func TestPendingPodsAreThoseThatNeedCapacity(t *testing.T) {
	state := cluster.NewState(node("full"), claim("new", "vm/new"), joined("new", "vm/new"), pod("untried", "", "1"))
	for name, change := range map[string]func(*corev1.Pod){
		"waiting":    func(*corev1.Pod) {},
		"steered":    func(p *corev1.Pod) { p.Status.NominatedNodeName = "aks-new" },
		"preempting": func(p *corev1.Pod) { p.Status.NominatedNodeName = "full" },
		"deleted":    func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) },
		"gated":      func(p *corev1.Pod) { p.Status.Conditions[0].Reason = corev1.PodReasonSchedulingGated },
		"daemon": func(p *corev1.Pod) {
			p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "d", Controller: new(true)}}
		},
	} {
		p := pod(name, "", "1")
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
		change(p)
		state.Put(p)
	}
	if got := state.Snapshot().Pending(); len(got) != 2 || got[0].Name != "steered" || got[1].Name != "waiting" {
		t.Errorf("pending:%s", describe(&cluster.Snapshot{Unbound: got}))
	}
}

func TestADaemonAsksForTheMostOfItsTemplateItsDefaultsAndItsNewestPod(t *testing.T) {
	ds := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "logs"}}
	ds.Spec.Template.Spec.Containers = []corev1.Container{{Name: "main"}}
	defaults := &corev1.LimitRange{ObjectMeta: ds.ObjectMeta, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: "Container", DefaultRequest: cpu("1")}}}}
	injected := pod("logs-1", "n", "2")
	injected.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "logs", Controller: new(true)}}
	state := cluster.NewState()
	var got []int64
	for _, change := range []func(){
		func() { state.Put(ds) }, func() { state.Put(defaults) }, func() { state.Put(injected) },
		func() { state.Remove(ds); state.Remove(injected); state.Put(ds) },
	} {
		change()
		got = append(got, state.Snapshot().Daemons[0].Requests.MilliCPU)
	}
	if want := []int64{0, 1000, 2000, 1000}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDoNotDisruptMayBeADuration(t *testing.T) {
	started := time.Unix(1e9, 0)
	for value, want := range map[string][2]bool{"true": {true, true}, "10m": {true, false}, "false": {}, "-5m": {}} {
		p := &cluster.Pod{Shape: &cluster.Shape{DoNotDisrupt: value}, Started: started}
		if got := [2]bool{p.Protected(started.Add(time.Minute)), p.Protected(started.Add(time.Hour))}; got != want {
			t.Errorf("%q protects after a minute and an hour: %v, want %v", value, got, want)
		}
	}
}

func TestResourceArithmetic(t *testing.T) {
	amounts := rapid.Custom(func(t *rapid.T) cluster.Resources {
		list := corev1.ResourceList{}
		for _, name := range []corev1.ResourceName{"cpu", "memory", "pods", "ephemeral-storage", "nvidia.com/gpu", "hugepages-2Mi"} {
			list[name] = *resource.NewQuantity(rapid.Int64Range(0, 3).Draw(t, "amount"), resource.DecimalSI)
		}
		return cluster.ResourcesOf(list)
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := amounts.Draw(t, "a"), amounts.Draw(t, "b")
		if !reflect.DeepEqual(cluster.ResourcesOf(a.Add(b).Sub(b).List()), a) || a.Fits(b) != reflect.DeepEqual(a.Max(b), b) {
			t.Fatalf("%+v and %+v", a, b)
		}
	})
}
