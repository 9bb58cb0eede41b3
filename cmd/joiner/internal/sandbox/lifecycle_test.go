package sandbox_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure"
	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/joiner/internal/sandbox"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/lifecycle"
)

// mortal is a process that runs the lifecycle on the real Azure provider, and can be killed at a chosen step.
type mortal struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// stepsLeft counts down its calls to Azure and its writes to the cluster. At the last it
	// dies, after the call has had its effect and before the reply is read.
	stepsLeft atomic.Int64
}

func startMortal(t *testing.T, s *sandbox.Sandbox) *mortal {
	t.Helper()
	m := &mortal{}
	m.ctx, m.cancel = context.WithCancel(t.Context())
	cfg := s.Config("joiner")
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return mortalTransport{m, next, false} })
	api, err := cluster.NewClient(cfg)
	must(t, err)
	store, watcher := catalog.NewStore(s.Catalog), cluster.NewWatcher(api)
	options := azure.Options{Client: api, Config: cfg, Store: store, Emulator: emulator.URL, Transport: mortalTransport{m, s.Azure, true}}
	provider, err := azure.Connect(m.ctx, options)
	for attempt := 0; err != nil && attempt < 10; attempt++ { // as its Deployment would restart it
		provider, err = azure.Connect(m.ctx, options)
	}
	must(t, err)
	m.running.Go(func() { watcher.Run(m.ctx) })
	m.running.Go(func() { provider.Run(m.ctx) })
	m.running.Go(func() { lifecycle.Run(m.ctx, lifecycle.Config{Watcher: watcher, Catalog: store, Provider: provider}) })
	t.Cleanup(m.kill)
	return m
}

func (m *mortal) kill() { m.cancel(); m.running.Wait() }

type mortalTransport struct {
	*mortal
	next       http.RoundTripper
	countReads bool
}

func (m mortalTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := m.ctx.Err(); err != nil {
		return nil, err
	}
	reply, err := m.next.RoundTrip(r)
	if err == nil && (m.countReads || r.Method != http.MethodGet) && m.stepsLeft.Add(-1) == 0 {
		m.cancel()
		_ = reply.Body.Close()
		return nil, m.ctx.Err()
	}
	return reply, err
}

// approve creates a claim of pool default as the executor would, for one size in any of three zones.
func approve(t *testing.T, s *sandbox.Sandbox, name string) *karpv1.NodeClaim {
	t.Helper()
	var offerings []apis.Offering
	for zone := range 3 {
		offerings = append(offerings, apis.Offering{InstanceType: "Standard_D2s_v5", Zone: sample.Zone(s.Catalog, zone), CapacityType: karpv1.CapacityTypeOnDemand})
	}
	text, err := json.Marshal(offerings)
	must(t, err)
	claim := sample.DefaultPool().Spec.Template.ToNodeClaim()
	claim.Name, claim.Finalizers = name, []string{karpv1.TerminationFinalizer}
	metav1.SetMetaDataLabel(&claim.ObjectMeta, karpv1.NodePoolLabelKey, "default")
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, apis.OfferingsAnnotation, string(text))
	must(t, s.Cluster.Client("test").Create(t.Context(), claim))
	return claim
}

// oneOfEach checks that there are so many claims, all Ready, each with one finished VM, one NIC
// and one Node, and that there is nothing else but what strangers own.
func oneOfEach(t *testing.T, s *sandbox.Sandbox, claims int, strangers ...string) {
	t.Helper()
	var want, vms, nics, nodes []string
	for _, claim := range list(t, s, &karpv1.NodeClaimList{}).Items {
		want = append(want, cloud.NodeName(claim.Name))
		vm, _ := s.Azure.VM(cloud.NodeName(claim.Name))
		if !claim.StatusConditions().IsTrue("Ready", lifecycle.ConditionBootstrapped) || len(vm.Extensions) != 2 ||
			vm.ProviderID != claim.Status.ProviderID || vm.Offering.Zone != claim.Labels[corev1.LabelTopologyZone] {
			t.Fatalf("claim %s is %+v, with a VM in state %q that has %d extensions", claim.Name, claim.Status.Conditions, vm.State, len(vm.Extensions))
		}
	}
	for _, vm := range s.Azure.VMs() {
		vms = append(vms, vm.Name)
	}
	for _, nic := range s.Azure.NICs() {
		nics = append(nics, nic.Name)
	}
	for _, node := range list(t, s, &corev1.NodeList{}, client.HasLabels{karpv1.NodePoolLabelKey}).Items {
		nodes = append(nodes, node.Name)
	}
	foreign := func(name string) bool { return slices.Contains(strangers, name) }
	vms, nics = slices.DeleteFunc(vms, foreign), slices.DeleteFunc(nics, foreign)
	if len(want) != claims || !slices.Equal(vms, want) || !slices.Equal(nics, want) || !slices.Equal(nodes, want) {
		t.Fatalf("want %d of each, and got\nclaims %v\nVMs    %v\nNICs   %v\nNodes  %v", claims, want, vms, nics, nodes)
	}
	for _, call := range s.Azure.Calls() {
		if foreign(call.Name) && call.Method != http.MethodGet {
			t.Errorf("a stranger's resource was touched: %+v", call)
		}
	}
}

func TestAKillBetweenAnyTwoStepsLeavesOneVMAndThenNone(t *testing.T) {
	inSandbox(t, sandbox.Options{}, func(t *testing.T, s *sandbox.Sandbox) {
		m := startMortal(t, s)
		time.Sleep(10 * time.Second)
		// through lets act run its course, with a kill at the given step, and reports whether it had that many.
		through := func(step int64, act func()) (killed bool) {
			m.stepsLeft.Store(step)
			act()
			time.Sleep(30 * time.Second)
			if m.stepsLeft.Store(0); m.ctx.Err() == nil {
				return false
			}
			m.kill()
			m = startMortal(t, s)
			time.Sleep(30 * time.Second)
			return true
		}
		kills := 0
		for step, killed := int64(1), true; killed; step++ {
			var claim *karpv1.NodeClaim
			killed = through(step, func() { claim = approve(t, s, fmt.Sprint("default-", step)) })
			oneOfEach(t, s, 1)
			killed = through(step, func() { must(t, s.Cluster.Client("test").Delete(t.Context(), claim)) }) || killed
			oneOfEach(t, s, 0)
			kills++
		}
		if creates := len(s.Azure.Calls(emulator.CreateVM)); kills < 12 || creates != kills {
			t.Errorf("%d claims took %d creates", kills, creates)
		}
	})
}

func TestTwoHundredLaunchesSurviveAFailingAzureAndRepeatedKills(t *testing.T) {
	inSandbox(t, sandbox.Options{}, func(t *testing.T, s *sandbox.Sandbox) {
		const launches = 200
		d2 := apis.Offering{InstanceType: "Standard_D2s_v5", Zone: sample.Zone(s.Catalog, 0), CapacityType: karpv1.CapacityTypeOnDemand}
		strangers := []string{
			s.Azure.Seed(emulator.Seed{Claim: "jumpbox", Offering: d2, Maker: emulator.Stranger}).Name,
			s.Azure.Seed(emulator.Seed{Claim: "karpenters", Pool: "default", Offering: d2, Maker: emulator.Karpenter}).Name,
		}
		s.Azure.SetFailureRate(0.2)
		for i := range launches {
			approve(t, s, fmt.Sprintf("default-%03d", i))
		}
		random := rand.New(rand.NewPCG(5, 3))
		for range 8 {
			m := startMortal(t, s)
			m.stepsLeft.Store(50 + random.Int64N(300))
			<-m.ctx.Done()
			m.kill()
		}
		startMortal(t, s)
		time.Sleep(40 * time.Minute)
		oneOfEach(t, s, launches, strangers...)
		for _, name := range strangers {
			if _, ok := s.Azure.VM(name); !ok {
				t.Errorf("%s is gone", name)
			}
		}
	})
}

func TestCase25NICsOfFailedCreatesAreRemovedAcrossARestart(t *testing.T) {
	inSandbox(t, sandbox.Options{}, func(t *testing.T, s *sandbox.Sandbox) {
		s.Azure.Seed(emulator.Seed{Claim: "private-endpoint", Maker: emulator.Stranger, OnlyNIC: true})
		s.Azure.Seed(emulator.Seed{Claim: "default-forgotten", Pool: "default", OnlyNIC: true})
		s.Azure.Inject(emulator.Fault{Op: emulator.CreateVM, Error: emulator.InternalError})
		release := s.Azure.Inject(emulator.Fault{Op: emulator.DeleteNIC, Error: emulator.NICReserved})
		for i := range 50 {
			approve(t, s, fmt.Sprint("default-", i))
		}
		m := startMortal(t, s)
		time.Sleep(8 * time.Minute)
		m.kill()
		if nics, tries := len(s.Azure.NICs()), len(s.Azure.Calls(emulator.DeleteNIC)); nics != 52 || tries < 50 {
			t.Fatalf("before the restart there are %d NICs, after %d deletes", nics, tries)
		}
		release()
		startMortal(t, s)
		time.Sleep(10 * time.Minute)
		oneOfEach(t, s, 0, "aks-private-endpoint")
		if len(s.Azure.NICs()) != 1 {
			t.Error("the stranger's NIC is gone")
		}
	})
}

func TestCase26AVMReportedAsFailedThatThenJoinsLeavesNothingLoose(t *testing.T) {
	for _, downtime := range []time.Duration{0, 6 * time.Minute} {
		inSandbox(t, sandbox.Options{}, func(t *testing.T, s *sandbox.Sandbox) {
			s.Azure.Inject(emulator.Fault{Op: emulator.CreateVM, Error: emulator.OSProvisioningTimedOut, Late: true, BootsAfter: 5 * time.Minute, Times: 1})
			m := startMortal(t, s)
			approve(t, s, "default-late")
			if downtime > 0 {
				for len(s.Azure.VMs()) == 0 {
					time.Sleep(100 * time.Millisecond)
				}
				m.kill()
				time.Sleep(downtime)
				if vm, _ := s.Azure.VM("aks-default-late"); !vm.Joined {
					t.Fatalf("the failed VM did not join: %s", vm.Problem)
				}
				startMortal(t, s)
			}
			time.Sleep(30 * time.Minute)
			// Either end is right: the node kept with its claim, or both removed.
			oneOfEach(t, s, len(s.Azure.VMs()))
		})
	}
}
