package sim_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpenterapis "sigs.k8s.io/karpenter/pkg/apis"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/sim"
)

func nodePool() *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{GenerateName: "pool-"}}
	pool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: "g", Kind: "K", Name: "n"}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{}
	return pool
}

func (w *world) installCRDs() {
	for _, crd := range karpenterapis.CRDs {
		w.Add(crd.DeepCopy())
	}
}

func mergePatch(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}

func TestCustomResourcesAreServedOnceTheirCRDExists(t *testing.T) {
	inWorld(t, func(w *world) {
		pools := dynamic.NewForConfigOrDie(w.Config("ann")).Resource(schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"})
		_, err := pools.List(w.ctx, metav1.ListOptions{})
		w.refused(err, apierrors.IsNotFound)

		w.installCRDs()
		pool := nodePool()
		w.must(w.api.Create(w.ctx, pool))
		if budgets := pool.Spec.Disruption.Budgets; len(budgets) != 1 || budgets[0].Nodes != "10%" || !strings.HasPrefix(pool.Name, "pool-") {
			t.Errorf("created %s with budgets %v, want a generated name and the schema's default", pool.Name, budgets)
		}
		list, err := pools.List(w.ctx, metav1.ListOptions{})
		if w.must(err); len(list.Items) != 1 {
			t.Errorf("listed %d pools, want 1", len(list.Items))
		}
		w.refused(w.api.Patch(w.ctx, pool, mergePatch(`{"spec":{"disruption":{"consolidationPolicy":"Sometimes"}}}`)), apierrors.IsInvalid)
	})
}

func TestWritesFollowTheAPIConventions(t *testing.T) {
	inWorld(t, func(w *world) {
		w.installCRDs()
		pool := nodePool()
		w.must(w.api.Create(w.ctx, pool))
		first := pool.DeepCopy()

		w.must(w.api.Patch(w.ctx, pool, mergePatch(`{"status":{"nodes":3}}`)))
		w.must(w.api.Patch(w.ctx, pool.DeepCopy(), mergePatch(`{"spec":{"weight":9}}`), client.DryRunAll))
		if w.must(w.reload(pool)); pool.ResourceVersion != first.ResourceVersion {
			t.Error("a dry run, or a status sent to the main resource, changed the object")
		}
		w.must(w.api.Status().Patch(w.ctx, pool, mergePatch(`{"spec":{"weight":9},"status":{"nodes":3}}`)))
		if pool.Generation != 1 || pool.Spec.Weight != nil || *pool.Status.Nodes != 3 {
			t.Errorf("a status write gave %+v", pool)
		}
		w.must(w.api.Patch(w.ctx, pool, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/spec/weight","value":5}]`))))
		if pool.Generation != 2 {
			t.Errorf("generation is %d after a change of spec, want 2", pool.Generation)
		}
		w.refused(w.api.Update(w.ctx, first), apierrors.IsConflict)
		w.refused(w.api.Patch(w.ctx, pool, mergePatch(`{"metadata":{"resourceVersion":"1"}}`)), apierrors.IsConflict)
		w.refused(w.api.Delete(w.ctx, pool, client.Preconditions{UID: new(types.UID("other"))}), apierrors.IsConflict)
		huge := &corev1.ConfigMap{ObjectMeta: named("huge"), Data: map[string]string{"a": strings.Repeat("x", 2<<20)}}
		w.refused(w.api.Create(w.ctx, huge), apierrors.IsInternalError)
	})
}

func TestDeletionWaitsForFinalizersThenCollectsDependents(t *testing.T) {
	inWorld(t, func(w *world) {
		owner := &corev1.ConfigMap{ObjectMeta: named("owner")}
		owner.Finalizers = []string{"example.com/hold"}
		w.must(w.api.Create(w.ctx, owner))
		dependent := &corev1.Secret{ObjectMeta: named("dependent")}
		dependent.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
		w.must(w.api.Create(w.ctx, dependent))

		w.must(w.api.Delete(w.ctx, owner))
		w.must(w.reload(dependent))
		if w.must(w.reload(owner)); owner.DeletionTimestamp == nil {
			t.Error("the owner is not marked as deleting")
		}
		w.must(w.api.Patch(w.ctx, owner, mergePatch(`{"metadata":{"finalizers":null}}`)))
		w.refused(w.reload(owner), apierrors.IsNotFound)
		w.refused(w.reload(dependent), apierrors.IsNotFound)
	})
}

func TestPagesAreOneSnapshotAndAWatchContinuesFromIt(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 3 {
			w.Add(&corev1.ConfigMap{ObjectMeta: named(fmt.Sprint("m", i))})
		}
		var first, second corev1.ConfigMapList
		w.must(w.api.List(w.ctx, &first, client.Limit(2)))
		w.Add(&corev1.ConfigMap{ObjectMeta: named("new")})
		w.must(w.api.List(w.ctx, &second, client.Limit(2), client.Continue(first.Continue)))
		if len(first.Items) != 2 || len(second.Items) != 1 || second.Continue != "" {
			t.Fatalf("pages of %d and %d, want 2 and 1", len(first.Items), len(second.Items))
		}
		next := func() (watch.Interface, watch.Event) {
			events, err := w.api.Watch(w.ctx, &corev1.ConfigMapList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: second.ResourceVersion}})
			w.must(err)
			return events, <-events.ResultChan()
		}
		events, event := next()
		if event.Type != watch.Added || event.Object.(*corev1.ConfigMap).Name != "new" {
			t.Errorf("the watch began with %v", event)
		}
		w.BreakWatches()
		if event, open := <-events.ResultChan(); open {
			t.Errorf("a broken watch delivered %v", event)
		}
		w.Compact()
		events, event = next()
		defer events.Stop()
		w.refused(apierrors.FromObject(event.Object), apierrors.IsResourceExpired)
	})
}

func TestFaultsReachOnlyTheirUser(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Deny(func(r sim.Request) bool { return r.User == "bob" && r.IsWrite() })
		bob := w.Client("bob")
		w.refused(bob.Create(w.ctx, &corev1.ConfigMap{ObjectMeta: named("a")}), apierrors.IsForbidden)
		who := &authenticationv1.SelfSubjectReview{}
		may := &authorizationv1.SelfSubjectAccessReview{}
		may.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: "delete", Resource: "nodes"}
		w.must(errors.Join(bob.Create(w.ctx, who), bob.Create(w.ctx, may)))
		if who.Status.UserInfo.Username != "bob" || may.Status.Allowed {
			t.Errorf("reviews say %v and %v", who.Status, may.Status)
		}

		lost := errors.New("connection lost")
		remove := w.InterceptReply(func(r sim.Request) error {
			if r.IsWrite() {
				return lost
			}
			return nil
		})
		written := &corev1.ConfigMap{ObjectMeta: named("b")}
		w.refused(w.api.Create(w.ctx, written), func(err error) bool { return errors.Is(err, lost) })
		remove()
		w.must(w.reload(written))
		if w.Writes("ann") != 1 || w.Writes("bob") != 1 {
			t.Errorf("counted %d and %d writes, want one each", w.Writes("ann"), w.Writes("bob"))
		}
	})
}

func TestALeaderLosesItsLeaseInAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		leases := kubernetes.NewForConfigOrDie(w.Config("engine")).CoordinationV1()
		var lost bool
		go leaderelection.RunOrDie(w.ctx, leaderelection.LeaderElectionConfig{
			Lock:          &resourcelock.LeaseLock{LeaseMeta: named("lead"), Client: leases, LockConfig: resourcelock.ResourceLockConfig{Identity: "a"}},
			LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() { lost = true }},
		})
		time.Sleep(time.Minute)
		if synctest.Wait(); lost || w.Writes("engine") < 30 {
			t.Fatalf("lost=%v after %d renewals", lost, w.Writes("engine"))
		}
		w.Intercept(func(sim.Request) error { return apierrors.NewServiceUnavailable("down") })
		time.Sleep(time.Minute)
		if synctest.Wait(); !lost {
			t.Error("still leading after a minute without the API server")
		}
	})
}

func TestClientErrorsDoNotMoveABubblesClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		utilruntime.HandleError(errors.New("expected in this test"))
		if slept := time.Since(start); slept > time.Second {
			t.Errorf("client-go slept for %v", slept)
		}
	})
}

func TestTheAPIIsServedOverHTTP(t *testing.T) {
	c := sim.New()
	server := httptest.NewServer(c)
	defer server.Close()
	events, err := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}).CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer events.Stop()
	c.Add(node("a", "1", "4"))
	if event := <-events.ResultChan(); event.Type != watch.Added {
		t.Errorf("got %v, want the new node", event)
	}
}
