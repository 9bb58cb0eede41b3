package azure

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/sim"
)

const (
	d2   = "Standard_D2s_v5"
	d4   = "Standard_D4s_v5"
	d8   = "Standard_D8s_v5"
	a4   = "Standard_D4as_v5"
	arm4 = "Standard_D4ps_v6"
	gpu  = "Standard_NC4as_T4_v3"
	// local has 100 GB for an ephemeral OS disk.
	local = "Standard_D4ds_v5"

	dFamily   = "standardDSv5Family"
	demoToken = "demo00.0123456789abcdef"
)

func testCatalog() *catalog.Catalog {
	size := func(name, family string, vcpus int, price apis.Price) *catalog.Size {
		return &catalog.Size{Name: name, QuotaFamily: family, VCPUs: vcpus, MemoryGiB: float64(4 * vcpus), Arch: "amd64", PremiumIO: true,
			AcceleratedNetworking: vcpus > 2, EncryptionAtHost: true, MaxDataDisks: 2 * vcpus, Zones: []string{"1", "2", "3"}, OnDemand: price, Spot: (price / 4).Round()}
	}
	c := catalog.New("westus2", []*catalog.Size{
		size(d2, dFamily, 2, 0.1), size(d4, dFamily, 4, 0.2), size(d8, dFamily, 8, 0.4), size(a4, "standardDASv5Family", 4, 0.18),
		size(arm4, "standardDpsv6Family", 4, 0.14), size(gpu, "Standard NCASv3_T4 Family", 4, 0.5), size(local, "standardDDSv5Family", 4, 0.22),
	})
	c.Size(arm4).Arch, c.Size(gpu).GPUs, c.Size(local).EphemeralOSBytes = "arm64", 1, 100<<30
	c.PricesAsOf = time.Date(1999, time.June, 1, 0, 0, 0, 0, time.UTC)
	return c
}

// world is a simulated cluster on an emulated Azure.
type world struct {
	testing.TB
	ctx     context.Context
	wg      sync.WaitGroup
	cluster *sim.Cluster
	kube    client.WithWatch
	azure   *emulator.Emulator
	store   *catalog.Store
	logs    logBuffer
	// tamper, if set, edits the body of each request on its way to Azure.
	tamper func(r *http.Request, body []byte) []byte
	// p is set by connect.
	p *Provider
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

func newWorld(t testing.TB, o emulator.Options) *world {
	ctx, cancel := context.WithCancel(t.Context())
	w := &world{TB: t, ctx: ctx, cluster: sim.New(), store: catalog.NewStore(&catalog.Catalog{})}
	w.kube = w.cluster.Client("test")
	kubelets := sim.NewKubelets(w.cluster.Config("kubelet"))
	o.Catalog, o.Cluster = cmp.Or(o.Catalog, testCatalog()), struct {
		*sim.Kubelets
		emulator.Tokens
	}{kubelets, emulator.Tokens{Reader: w.kube}}
	w.azure = emulator.New(o)
	w.cluster.Add(append(emulator.ClusterObjects(), w.azure.SystemNode(0, o.Catalog.Sizes[0]))...)
	w.wg.Go(func() { kubelets.Run(ctx) })
	w.wg.Go(func() { w.azure.Run(ctx) })
	t.Cleanup(func() {
		cancel()
		w.wg.Wait()
	})
	return w
}

// unconnected runs a test in a world whose Azure takes a few seconds and has short pages.
func unconnected(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, emulator.Options{Timing: emulator.Quick, PageSize: 3})) })
}

func connected(t *testing.T, test func(*world)) {
	t.Helper()
	unconnected(t, func(w *world) {
		w.connect()
		test(w)
	})
}

func (w *world) options() Options {
	return Options{Client: w.cluster.Client("joiner"), Config: w.cluster.Config("joiner"), Store: w.store, Emulator: emulator.URL, Transport: w,
		Log: slog.New(slog.NewTextHandler(&w.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))}
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	if w.tamper != nil && r.Body != nil {
		body, _ := io.ReadAll(r.Body)
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(w.tamper(r, body)))
	}
	return w.azure.RoundTrip(r)
}

// each runs a test for each of a table's cases.
func each[C any](t *testing.T, in func(*testing.T, func(*world)), cases map[string]C, test func(*world, C)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { in(t, func(w *world) { test(w, c) }) })
	}
}

func (w *world) connect() {
	w.Helper()
	p, err := Connect(w.ctx, w.options())
	w.must(err)
	w.p = p
}

// refresh runs the provider's background work for the rest of the test.
func (w *world) refresh() {
	p := w.p
	w.wg.Go(func() { p.Run(w.ctx) })
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func classOf(spec aks.Spec) *aks.AKSNodeClass {
	return &aks.AKSNodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: spec}
}

func (w *world) resolve(class *aks.AKSNodeClass) *aks.AKSNodeClass {
	w.Helper()
	status, err := w.p.Resolve(w.ctx, class)
	w.must(err)
	class.Status = status
	return class
}

func claimNamed(name string) *karpv1.NodeClaim {
	return &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}}}
}

func onDemand(size string) apis.Offering {
	return apis.Offering{InstanceType: size, Zone: "westus2-1", CapacityType: karpv1.CapacityTypeOnDemand}
}

func spot(size string) apis.Offering {
	return apis.Offering{InstanceType: size, Zone: "westus2-1", CapacityType: karpv1.CapacityTypeSpot}
}

func (w *world) request(claim string, o apis.Offering, spec aks.Spec) cloud.Request {
	w.Helper()
	c, class := w.store.Get(), w.resolve(classOf(spec))
	return cloud.Request{Claim: claimNamed(claim), Class: class, Offering: o, Labels: c.Labels(c.Size(o.InstanceType), class, o.Zone, o.CapacityType)}
}

// launch asks for a node of the default class.
func (w *world) launch(claim string, o apis.Offering) (cloud.Instance, error) {
	w.Helper()
	return w.p.Launch(w.ctx, w.request(claim, o, aks.Spec{}))
}

// boot takes a request all the way to a registered node.
func (w *world) boot(req cloud.Request) (emulator.VM, *corev1.Node) {
	w.Helper()
	_, err := w.p.Launch(w.ctx, req)
	w.must(err)
	w.must(w.p.Finish(w.ctx, req.Claim.Name))
	synctest.Wait()
	vm, node := w.vm(req.Claim.Name), &corev1.Node{}
	if !vm.Joined {
		w.Fatalf("%s did not join: %s", vm.Name, vm.Problem)
	}
	w.must(w.kube.Get(w.ctx, client.ObjectKey{Name: vm.Name}, node))
	return vm, node
}

func (w *world) vm(claim string) emulator.VM {
	w.Helper()
	vm, ok := w.azure.VM(cloud.NodeName(claim))
	if !ok {
		w.Fatalf("claim %s has no VM", claim)
	}
	return vm
}

// sent returns the request that created a VM.
func (w *world) sent(vm emulator.VM) *armcompute.VirtualMachineProperties {
	w.Helper()
	var sent armcompute.VirtualMachine
	w.must(json.Unmarshal(vm.Request, &sent))
	return sent.Properties
}

func (w *world) wantClass(err error, class cloud.Class) *cloud.Error {
	w.Helper()
	e, ok := errors.AsType[*cloud.Error](err)
	if !ok || e.Class != class {
		w.Fatalf("got %#v, want an error of class %d", err, class)
	}
	return e
}

func (w *world) wantResources(vms, nics int) {
	w.Helper()
	if gotVMs, gotNICs := len(w.azure.VMs()), len(w.azure.NICs()); gotVMs != vms || gotNICs != nics {
		w.Fatalf("Azure has %d VMs and %d NICs, want %d and %d", gotVMs, gotNICs, vms, nics)
	}
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}
