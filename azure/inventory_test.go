package azure

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cloud"
)

// strangers seeds VMs and NICs that are not this cluster's engine's, and returns their claim names.
func (w *world) strangers() (claims []string) {
	for _, s := range []emulator.Seed{
		{Claim: "jumpbox", Maker: emulator.Stranger},
		{Claim: "spare-nic", Maker: emulator.Stranger, OnlyNIC: true},
		{Claim: "other-cluster", Tags: map[string]string{tagCluster: "other"}},
		{Claim: "machine", Maker: emulator.Karpenter, Tags: map[string]string{tagMachine: "machine"}},
	} {
		s.Offering, claims = onDemand(d2), append(claims, s.Claim)
		w.azure.Seed(s)
	}
	return claims
}

func (w *world) wantUntouched(claims []string) {
	w.Helper()
	for _, c := range w.azure.Calls() {
		if c.Method != http.MethodGet && slices.ContainsFunc(claims, func(claim string) bool { return cloud.NodeName(claim) == c.Name }) {
			w.Errorf("%s was called on %s", c.Op, c.Name)
		}
	}
}

func TestListTellsJoinersFromKarpentersAndLeavesOutTheRest(t *testing.T) {
	connected(t, func(w *world) {
		w.strangers()
		w.azure.Seed(emulator.Seed{Claim: "own", Offering: spot(d4)})
		w.azure.Seed(emulator.Seed{Claim: "copy", Offering: spot(d4), Tags: map[string]string{tagClaim: "own"}})
		w.azure.Seed(emulator.Seed{Claim: "theirs", Offering: onDemand(d2), Maker: emulator.Karpenter})
		w.azure.Seed(emulator.Seed{Claim: "left", OnlyNIC: true})
		instances, err := w.p.List(w.ctx)
		w.must(err)
		var got []string
		for _, i := range instances {
			got = append(got, fmt.Sprint(i.Claim, " ", i.Own, i.Remnant))
		}
		if want := []string{"copy false false", "own true false", "theirs false false", "left true true"}; !slices.Equal(got, want) {
			w.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestListFailsAsAWhole(t *testing.T) {
	each(t, connected, map[string]emulator.Op{"VMs": emulator.ListVMs, "NICs": emulator.ListNICs}, func(w *world, op emulator.Op) {
		w.azure.Seed(emulator.Seed{Claim: "own", Offering: spot(d4)})
		w.azure.Inject(emulator.Fault{Op: op, Error: emulator.InternalError})
		if instances, err := w.p.List(w.ctx); err == nil || instances != nil {
			w.Errorf("got %v, %v", instances, err)
		}
	})
}

func TestAStrangersResourcesAreNeverTouched(t *testing.T) {
	connected(t, func(w *world) {
		claims := w.strangers()
		for _, claim := range claims {
			req := w.request(claim, onDemand(d2), aks.Spec{Tags: map[string]string{"a": "b"}})
			_, err := w.p.Launch(w.ctx, req)
			wantText(w, w.wantClass(err, cloud.Refused).Message, "left alone")
			wantText(w, w.wantClass(w.p.Delete(w.ctx, claim), cloud.Refused).Message, "left alone")
			if w.p.Retag(w.ctx, req.Claim, req.Class) == nil || w.p.Finish(w.ctx, req.Claim.Name) == nil {
				w.Errorf("%s was accepted", claim)
			}
		}
		w.wantUntouched(claims)
	})
}

func TestAMissingResourceGroupIsNotAMissingVM(t *testing.T) {
	connected(t, func(w *world) {
		w.azure.Inject(emulator.Fault{Op: emulator.GetVM, Error: emulator.Error{Status: http.StatusNotFound, Code: "SubscriptionNotFound"}})
		if _, err := w.p.Get(w.ctx, "a"); err == nil || errors.Is(err, cloud.ErrNotFound) {
			w.Errorf("got %v", err)
		}
	})
}

func TestKarpentersVMIsAdoptedRetaggedAndDeletedThroughItsClaim(t *testing.T) {
	connected(t, func(w *world) {
		seeded := w.azure.Seed(emulator.Seed{Claim: "a", Offering: spot(d2), Maker: emulator.Karpenter})
		req := w.request("a", onDemand(d4), aks.Spec{Tags: map[string]string{"team": "shop"}})
		got, err := w.p.Launch(w.ctx, req)
		w.must(errors.Join(err, w.p.Finish(w.ctx, req.Claim.Name), w.p.Retag(w.ctx, req.Claim, req.Class)))
		tags := w.vm("a").Tags
		if got.ProviderID != seeded.ProviderID || got.Offering != spot(d2) || got.Own || tags["team"] != "shop" || tags[tagClaim] != "" {
			w.Errorf("got %+v with tags %v", got, tags)
		}
		if calls := w.azure.Calls(emulator.CreateVM, emulator.CreateNIC, emulator.CreateExtension); len(calls) > 0 {
			w.Errorf("adoption made %v", calls)
		}
		w.must(w.p.Delete(w.ctx, "a"))
		w.wantResources(0, 0)
	})
}

func BenchmarkList5000(b *testing.B) {
	w := newWorld(b, emulator.Options{})
	w.connect()
	for i := range 5000 {
		w.azure.Seed(emulator.Seed{Claim: fmt.Sprint("default-", i), Offering: onDemand(d4)})
	}
	for b.Loop() {
		if instances, err := w.p.List(w.ctx); len(instances) != 5000 {
			b.Fatal(len(instances), err)
		}
	}
}
