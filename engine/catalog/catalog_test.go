package catalog

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

func TestParseName(t *testing.T) {
	for name, want := range map[string]Name{
		"Standard_D8pls_v6":         {Family: "D", Series: "Dpls_v6", Version: "6"},
		"Standard_NC24ads_A100_v4":  {Family: "N", Series: "NCads_v4", Version: "4", Accelerator: "A100"},
		"Standard_E8-2s_v5":         {Family: "E", Series: "Es_v5", Version: "5", Constrained: true},
		"Standard_B2ms":             {Family: "B", Series: "Bms", Version: "1"},
		"Standard_M176ds_3_v3":      {Family: "M", Series: "Mds_v3", Version: "3"},
		"Standard_DS2_v2_Promo":     {Family: "D", Series: "DS_v2", Version: "2"},
		"m5.large":                  {},
		"Standard_":                 {},
		"Standard_D2s_v5\nStandard": {},
	} {
		if got, ok := ParseName(name); got != want || ok != (want != Name{}) {
			t.Errorf("ParseName(%q) = %+v, %v; want %+v", name, got, ok, want)
		}
	}
}

func FuzzParseName(f *testing.F) {
	for _, seed := range []string{"Standard_NC24ads_A100_v4", "Standard_E8-2s_v5", "Standard_F2", "m5.large"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		n, ok := ParseName(name)
		if !ok {
			if n != (Name{}) {
				t.Fatalf("refused %q but gave %+v", name, n)
			}
			return
		}
		if !strings.HasPrefix(name, "Standard_"+n.Family) || !strings.HasPrefix(n.Series, n.Family) || len(n.Family) != 1 ||
			n.Version == "" || !isARMZone(n.Version) || !strings.Contains(name, n.Accelerator) {
			t.Fatalf("%q gave %+v", name, n)
		}
	})
}

func TestBuiltinExpandsSeriesToSizes(t *testing.T) {
	c := Builtin("westus2")
	for i, s := range c.Sizes {
		if _, ok := ParseName(s.Name); !ok || s.VCPUs < 2 || s.OnDemand <= s.Spot || s.MaxDataDisks == 0 || i > 0 && c.Sizes[i-1].Name >= s.Name {
			t.Errorf("implausible, repeated or out of order: %+v", s)
		}
	}
	if s := c.Size("Standard_D8als_v6"); s.MemoryGiB != 16 || s.OnDemand.String() != "$0.322/h" || s.MaxDataDisks != 16 || s.Arch != "amd64" {
		t.Errorf("D8als_v6 is %+v", s)
	}
	if s := c.Size("Standard_E96ps_v6"); s.MemoryGiB != 672 || s.Arch != "arm64" {
		t.Errorf("E96ps_v6 is %+v", s)
	}
	if s := c.Size("Standard_NC64as_T4_v3"); s.GPUs != 4 || QuotaKey(s.QuotaFamily) != QuotaKey("Standard NCASv3_T4 Family") {
		t.Errorf("NC64as_T4_v3 is %+v", s)
	}
}

func TestBuiltinSaysWhosePricesItHolds(t *testing.T) {
	if c := Builtin("westus2"); c.Source != "built-in" || !c.Estimated || c.PricesAsOf.IsZero() {
		t.Errorf("at home: %q, estimated %v, as of %v", c.Source, c.Estimated, c.PricesAsOf)
	}
	if c := Builtin("northeurope"); !strings.Contains(c.Source, "westus2") || c.ZoneLabel("2") != "northeurope-2" {
		t.Errorf("elsewhere: %q, zone %s", c.Source, c.ZoneLabel("2"))
	}
}

func TestRetiringCoversAnnouncedSeriesOnly(t *testing.T) {
	for want, names := range map[bool]string{
		true:  "D2 DS3 D2_v2 DS2_v2 A2_v2 A4m_v2 B2ms B2s F4 F4s F8s_v2 G2 GS5 L8s L8s_v2 NV12s_v3 NV8as_v4 NC6s_v3",
		false: "D2s_v3 D2_v3 B2s_v2 F4as_v6 FX4mds L8s_v3 NC4as_T4_v3 NV6ads_A10_v5 DC2s_v3",
	} {
		for name := range strings.FieldsSeq(names) {
			if Retiring("Standard_"+name) != want {
				t.Errorf("Retiring(%s) = %v", name, !want)
			}
		}
	}
}

func TestAllocatableFollowsTheProvidersFormulaUntilANodeReports(t *testing.T) {
	c := Builtin("westus2")
	size := c.Size("Standard_D4s_v5")
	capacity, free := c.Resources(size, &aks.AKSNodeClass{Spec: aks.Spec{MaxPods: 30}})
	// 60m + 40m + 2 x 20m of CPU; a quarter of 4 GiB, a fifth of 4 and a tenth of 8, and the eviction threshold.
	if free.MilliCPU != 3860 || capacity.Memory-free.Memory != (2662+750)<<20 || free.Pods != 30 {
		t.Errorf("capacity %+v, allocatable %+v", capacity, free)
	}
	reported := cluster.Resources{MilliCPU: 3800, Memory: 13 << 30}
	snap := cluster.NewState(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{karpv1.NodePoolLabelKey: "default", corev1.LabelInstanceTypeStable: size.Name}},
		Status:     corev1.NodeStatus{Allocatable: reported.List()},
	}).Snapshot()
	learnt := c.Learn(snap)
	if _, free := learnt.Resources(size, nil); free.MilliCPU != 3800 || free.Memory != 13<<30 {
		t.Errorf("after a node reported: %+v", free)
	}
	if learnt.Learn(snap) != learnt || len(c.Observed) != 0 {
		t.Error("learning changed its receiver, or found news in the same snapshot")
	}
}

func TestBlockCoversItsScopeUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := NewStore(Builtin("westus2"))
		changed := store.Changed()
		store.Block(Block{QuotaFamily: "standardDSv5Family", MinVCPUs: 8, CapacityType: "spot", Until: time.Now().Add(time.Minute)})
		<-changed
		blocked := func(size, capacityType string) bool {
			c := store.Get()
			return c.Blocked(c.Size("Standard_"+size), "westus2-1", capacityType, time.Now()) != nil
		}
		if !blocked("D16s_v5", "spot") || blocked("D4s_v5", "spot") || blocked("D16s_v5", "on-demand") || blocked("D16as_v5", "spot") {
			t.Error("the block has the wrong scope")
		}
		time.Sleep(time.Minute)
		if blocked("D16s_v5", "spot") {
			t.Error("the block outlived its end")
		}
	})
}

func TestQuotaLeftCountsClaimsThatAzureHasNot(t *testing.T) {
	c := Builtin("westus2")
	c.Quota = map[string]Quota{RegionalQuota: {Limit: 100, Used: 10}, SpotQuota: {Limit: 100}}
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{corev1.LabelInstanceTypeStable: "Standard_D8s_v5"}}}
	left := c.QuotaLeft(cluster.NewState(claim).Snapshot())
	if left[RegionalQuota].Used != 18 || left[SpotQuota].Used != 0 || c.Quota[RegionalQuota].Used != 10 {
		t.Errorf("left %v of %v", left, c.Quota)
	}
}
