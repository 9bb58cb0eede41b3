package sandbox_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/joiner/internal/sandbox"
	"github.com/joiner-aks/joiner/engine/cluster"
)

func inSandbox(t *testing.T, options sandbox.Options, test func(*testing.T, *sandbox.Sandbox)) {
	synctest.Test(t, func(t *testing.T) {
		s, err := sandbox.New(options)
		must(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() { s.Run(ctx) })
		test(t, s)
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func list[L client.ObjectList](t *testing.T, s *sandbox.Sandbox, into L, options ...client.ListOption) L {
	t.Helper()
	synctest.Wait()
	must(t, s.Cluster.Client("test").List(t.Context(), into, options...))
	return into
}

func inPhase(phase corev1.PodPhase) client.ListOption {
	return client.MatchingFields{"status.phase": string(phase)}
}

func TestInflateWaitsWhileTheSystemNodesRunTheirDaemons(t *testing.T) {
	inSandbox(t, sandbox.Options{Inflate: 6}, func(t *testing.T, s *sandbox.Sandbox) {
		pending, running := list(t, s, &corev1.PodList{}, inPhase(corev1.PodPending)), list(t, s, &corev1.PodList{}, inPhase(corev1.PodRunning))
		if len(pending.Items) != 6 || len(running.Items) != 9 || len(list(t, s, &karpv1.NodePoolList{}).Items) != 2 {
			t.Errorf("%d pods wait and %d run, want 6 and 9, and two pools", len(pending.Items), len(running.Items))
		}
	})
}

func TestSeededNodesHaveVMsAndAreNotOverfilled(t *testing.T) {
	for _, options := range []sandbox.Options{{Nodes: 10, Pods: 305}, {Nodes: 1, Pods: 240}, {Nodes: 7, Pods: 3}} {
		inSandbox(t, options, func(t *testing.T, s *sandbox.Sandbox) {
			time.Sleep(time.Hour)
			claims, pods := list(t, s, &karpv1.NodeClaimList{}).Items, 0
			for _, claim := range claims {
				if vm, _ := s.Azure.VM(claim.Status.NodeName); vm.ProviderID != claim.Status.ProviderID {
					t.Errorf("claim %s has no VM", claim.Name)
				}
				var used cluster.Resources
				for _, pod := range list(t, s, &corev1.PodList{}, client.MatchingFields{"spec.nodeName": claim.Status.NodeName}).Items {
					used = used.Add(cluster.ResourcesOf(pod.Spec.Containers[0].Resources.Requests)).Add(cluster.Resources{Pods: 1})
					if pod.Namespace != "kube-system" {
						pods++
					}
				}
				if !used.Fits(cluster.ResourcesOf(claim.Status.Allocatable)) {
					t.Errorf("%s holds %v, more than its %v", claim.Name, used, claim.Status.Allocatable)
				}
			}
			if len(claims) != options.Nodes || pods != options.Pods {
				t.Errorf("got %d claims with %d pods for %+v", len(claims), pods, options)
			}
		})
	}
}

func TestSenselessOptionsAreRefused(t *testing.T) {
	for _, options := range []sandbox.Options{{Inflate: -1}, {Nodes: -1}, {Pods: 1}, {Nodes: 1, Pods: 241}, {Nodes: 1 << 30}, {BootTime: -1}} {
		if _, err := sandbox.New(options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}

func TestFragmentSpreadsItsPodsOverSixNodesOnce(t *testing.T) {
	inSandbox(t, sandbox.Options{}, func(t *testing.T, s *sandbox.Sandbox) {
		_, err := s.Fragment(t.Context())
		must(t, err)
		perNode := map[string]int{}
		for _, pod := range list(t, s, &corev1.PodList{}, client.InNamespace("default"), inPhase(corev1.PodRunning)).Items {
			perNode[pod.Spec.NodeName]++
		}
		if _, err := s.Fragment(t.Context()); err == nil || len(perNode) != 6 || len(s.Azure.VMs()) != 6 {
			t.Errorf("pods run on %v; a second staging gave %v and left %d VMs", perNode, err, len(s.Azure.VMs()))
		}
	})
}

func TestASpotNodeIsWarnedAndThenVanishes(t *testing.T) {
	inSandbox(t, sandbox.Options{}, func(t *testing.T, s *sandbox.Sandbox) {
		answer := httptest.NewRecorder()
		s.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/sandbox/scenes/spot-eviction", nil))
		if !strings.Contains(answer.Body.String(), "aks-spot-") {
			t.Fatalf("the scene answered %q", answer.Body)
		}
		has := func(condition corev1.NodeConditionType) bool {
			node := list(t, s, &corev1.NodeList{}, client.MatchingLabels{karpv1.NodePoolLabelKey: "spot"}).Items[0]
			return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == condition && c.Status == corev1.ConditionTrue })
		}
		if !has("PreemptionScheduled") || !has(corev1.NodeReady) {
			t.Error("the node should be Ready and warned")
		}
		time.Sleep(time.Minute)
		if has(corev1.NodeReady) || len(s.Azure.VMs()) > 0 {
			t.Error("the node outlived its notice")
		}
	})
}

func BenchmarkOpenTheLargestSandbox(b *testing.B) {
	for b.Loop() {
		_, err := sandbox.New(sandbox.Options{Nodes: 5000, Pods: 150_000})
		must(b, err)
	}
}
