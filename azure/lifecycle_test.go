package azure

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/events"
	"github.com/joiner-aks/joiner/engine/lifecycle"
)

// These tests put the engine's lifecycle on top of the provider.

var classRef = &karpv1.NodeClassReference{Group: aks.GroupVersion.Group, Kind: aks.Kind, Name: "default"}

// installCRDs takes pairs of old and new text to replace in them.
func (w *world) installCRDs(edits ...string) {
	for _, text := range apis.KarpenterCRDs() {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		w.must(yaml.Unmarshal([]byte(strings.NewReplacer(edits...).Replace(string(text))), crd))
		w.cluster.Add(crd)
	}
}

func claimFor(name string, offerings ...apis.Offering) *karpv1.NodeClaim {
	claim := claimNamed(name)
	approved, _ := json.Marshal(offerings)
	claim.Annotations, claim.Finalizers = map[string]string{apis.OfferingsAnnotation: string(approved)}, []string{karpv1.TerminationFinalizer}
	claim.Spec = karpv1.NodeClaimSpec{NodeClassRef: classRef, Requirements: []karpv1.NodeSelectorRequirementWithMinValues{}}
	return claim
}

// led is a world with a pool, and an engine that can be killed.
type led struct {
	*world
	api  client.Client
	kill func()
}

func leading(t *testing.T, test func(*led)) {
	synctest.Test(t, func(t *testing.T) {
		w := &led{world: newWorld(t, emulator.Options{Timing: emulator.Quick, Seed: 1}), kill: func() {}}
		w.installCRDs()
		pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		pool.Spec.Template.Spec = karpv1.NodeClaimTemplateSpec{NodeClassRef: classRef, Requirements: []karpv1.NodeSelectorRequirementWithMinValues{}}
		w.cluster.Add(classOf(aks.Spec{}), pool)
		var err error
		w.api, err = cluster.NewClient(w.cluster.Config("test"))
		w.must(err)
		test(w)
	})
}

// restart replaces the engine with one that remembers nothing.
func (w *led) restart() {
	w.kill()
	ctx, cancel := context.WithCancel(w.ctx)
	kube, err := cluster.NewClient(w.cluster.Config("joiner"))
	w.must(err)
	w.store = catalog.NewStore(&catalog.Catalog{})
	o := w.options()
	o.Client = kube
	p, err := Connect(ctx, o)
	for tries := 1; err != nil && tries < 5; tries++ {
		p, err = Connect(ctx, o)
	}
	w.must(err)
	watcher, recorder := cluster.NewWatcher(kube), events.New(kube)
	var process sync.WaitGroup
	for _, run := range []func(context.Context){p.Run, watcher.Run, recorder.Run, func(ctx context.Context) {
		lifecycle.Run(ctx, lifecycle.Config{Watcher: watcher, Catalog: o.Store, Provider: p, Events: recorder, Log: o.Log})
	}} {
		process.Go(func() { run(ctx) })
	}
	w.wg.Go(process.Wait)
	w.kill = func() {
		cancel()
		process.Wait()
	}
}

func (w *led) claims() []karpv1.NodeClaim {
	var list karpv1.NodeClaimList
	w.must(w.api.List(w.ctx, &list))
	return list.Items
}

// wantInService checks that there are n claims, each with a node and a finished VM.
func (w *led) wantInService(n int) {
	w.Helper()
	claims := w.claims()
	if len(claims) != n {
		w.Fatalf("%d claims, want %d\n%s", len(claims), n, w.logs.String())
	}
	for _, claim := range claims {
		vm := w.vm(claim.Name)
		if !claim.StatusConditions().IsTrue(karpv1.ConditionTypeInitialized, lifecycle.ConditionBootstrapped) || claim.Status.ProviderID != vm.ProviderID || len(vm.Extensions) != 2 {
			w.Fatalf("claim %s has %+v, and its VM %v", claim.Name, claim.Status.Conditions, vm.Extensions)
		}
	}
}

func TestLaunchesSurviveAnUnreliableAzureAndRepeatedKills(t *testing.T) {
	leading(t, func(w *led) {
		const launches = 200
		strangers := w.strangers()
		vms, nics := len(w.azure.VMs()), len(w.azure.NICs())
		w.azure.SetFailureRate(0.2)
		random := rand.New(rand.NewPCG(1, 2))
		for i := range launches {
			if i%20 == 0 {
				w.wait(time.Duration(random.Int64N(int64(20 * time.Second))))
				w.restart()
			}
			w.must(w.api.Create(w.ctx, claimFor(fmt.Sprint("default-", i), onDemand(d4))))
		}
		for range 3 {
			w.wait(time.Duration(random.Int64N(int64(time.Minute))))
			w.restart()
		}
		w.wait(20 * time.Minute)
		w.wantInService(launches)
		w.wantResources(vms+launches, nics+launches)
		w.wantUntouched(strangers)
	})
}

func TestCase24ASoldOutSizeIsTriedOnceAZone(t *testing.T) {
	leading(t, func(w *led) {
		w.azure.SellOut(a4)
		w.restart()
		var approved []apis.Offering
		for _, size := range []string{a4, d4} {
			for _, zone := range []string{"westus2-1", "westus2-2", "westus2-3"} {
				approved = append(approved, apis.Offering{InstanceType: size, Zone: zone, CapacityType: karpv1.CapacityTypeOnDemand})
			}
		}
		for i := range 10 {
			w.must(w.api.Create(w.ctx, claimFor(fmt.Sprint("default-", i), approved...)))
			w.wait(time.Minute)
		}
		w.wantInService(10)
		if creates, blocks := w.azure.Calls(emulator.CreateVM), w.store.Get().Blocks; len(creates) != 3+10 || len(blocks) != 3 || blocks[0].Reason != "ZonalAllocationFailed" {
			w.Errorf("creates: %v\nblocks: %v", creates, blocks)
		}
	})
}

func TestCase25NICsOfFailedCreatesAreAllRemoved(t *testing.T) {
	leading(t, func(w *led) {
		w.azure.Seed(emulator.Seed{Claim: "spare-nic", Maker: emulator.Stranger, OnlyNIC: true})
		w.azure.SetTiming(emulator.Lifelike)
		w.azure.Inject(emulator.Fault{Op: emulator.CreateVM, Error: emulator.SkuNotAvailable})
		for i := range 50 {
			w.must(w.api.Create(w.ctx, claimFor(fmt.Sprint("default-", i), onDemand(d4))))
		}
		w.restart()
		w.wait(time.Minute)
		if w.wantResources(0, 51); w.azure.Calls(emulator.DeleteNIC)[0].Code != emulator.NICReserved.Code {
			w.Errorf("the first delete was not refused: %+v", w.azure.Calls(emulator.DeleteNIC)[0])
		}
		w.restart()
		w.wait(10 * time.Minute)
		w.wantResources(0, 1)
		w.wantUntouched([]string{"spare-nic"})
		w.wantInService(0)
	})
}

func TestCase26ACreateThatFailsAndThenBootsLeavesNoOrphan(t *testing.T) {
	for _, deletes := range []bool{true, false} {
		leading(t, func(w *led) {
			w.azure.Inject(emulator.Fault{Op: emulator.CreateVM, Error: emulator.OSProvisioningTimedOut, Late: true, BootsAfter: 5 * time.Minute, Times: 1})
			mend := func() {}
			if !deletes {
				mend = w.azure.Inject(emulator.Fault{Op: emulator.DeleteVM, Error: emulator.InternalError})
			}
			w.restart()
			w.must(w.api.Create(w.ctx, claimFor("default-a", onDemand(d4))))
			w.wait(6 * time.Minute)
			if vm, _ := w.azure.VM("aks-default-a"); vm.Joined == deletes {
				w.Errorf("deletes=%v: the VM is %+v", deletes, vm)
			}
			mend()
			w.wait(30 * time.Minute)
			var nodes corev1.NodeList
			w.must(w.api.List(w.ctx, &nodes))
			n := len(w.claims())
			if w.wantResources(n, n); len(nodes.Items) != 1+n {
				w.Errorf("deletes=%v: %d nodes for the system pool's one and %d claims", deletes, len(nodes.Items), n)
			}
			w.wantInService(n)
		})
	}
}

func TestOnlyJoinersLeaksAreCollectedAndNeverAfterAFailedListing(t *testing.T) {
	leading(t, func(w *led) {
		strangers := append(w.strangers(), "theirs")
		w.azure.Seed(emulator.Seed{Claim: "theirs", Offering: onDemand(d2), Maker: emulator.Karpenter})
		vms, nics := len(w.azure.VMs()), len(w.azure.NICs())
		w.azure.Seed(emulator.Seed{Claim: "leaked", Offering: onDemand(d2)})
		w.azure.Seed(emulator.Seed{Claim: "leaked-nic", OnlyNIC: true})
		mend := w.azure.Inject(emulator.Fault{Op: emulator.ListVMs, Error: emulator.InternalError})
		w.restart()
		w.wait(30 * time.Minute)
		w.wantResources(vms+1, nics+2)
		mend()
		w.wait(15 * time.Minute)
		w.wantResources(vms, nics)
		w.wantUntouched(strangers)
	})
}

func TestTheBootstrapTokenAppearsInNoLogEventOrObject(t *testing.T) {
	leading(t, func(w *led) {
		var stored logBuffer
		w.cluster.Observe(func(_, after client.Object) { _ = json.NewEncoder(&stored).Encode(after) })
		w.restart()
		w.must(w.api.Create(w.ctx, claimFor("healthy", onDemand(d4))))
		w.wait(time.Minute)
		var sent struct {
			Properties struct{ OSProfile struct{ CustomData string } }
		}
		w.must(json.Unmarshal(w.vm("healthy").Request, &sent))
		customData := sent.Properties.OSProfile.CustomData

		w.azure.Misboot(emulator.Quirk{ExitCode: 34, Times: 1})
		w.must(w.api.Create(w.ctx, claimFor("traced", onDemand(d4))))
		w.wait(time.Minute)
		w.azure.Inject(emulator.Fault{Op: emulator.CreateVM, Error: emulator.Error{Status: 400, Code: "InvalidParameter", Message: "Quoting " + demoToken + " and " + customData}})
		w.must(w.api.Create(w.ctx, claimFor("quoted", onDemand(d2))))
		w.wait(time.Minute)

		everything := stored.String() + w.logs.String()
		for _, shown := range []string{"exit code 34", "Quoting [redacted] and [redacted]", cloud.NodeName("healthy"), `"involvedObject"`} {
			if !strings.Contains(everything, shown) {
				w.Errorf("%q was never shown, so this test looks in the wrong place", shown)
			}
		}
		if strings.Contains(everything, demoToken[7:]) || strings.Contains(everything, customData[1000:1100]) {
			w.Error("the token, or the custom data that holds it, got out")
		}
	})
}

func TestAnAdoptedVMGetsTheTagsThatItsClassHasNow(t *testing.T) {
	leading(t, func(w *led) {
		w.connect()
		_, err := w.p.Launch(w.ctx, w.request("a", onDemand(d4), aks.Spec{Tags: map[string]string{"team": "old"}}))
		w.must(err)
		w.cluster.Add(claimFor("a", onDemand(d4)))
		w.restart()
		w.wait(time.Hour)
		if w.wantInService(1); w.vm("a").Tags["team"] != "" {
			w.Errorf("its tags are still %v", w.vm("a").Tags)
		}
	})
}
