package azure

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	acs "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
)

func TestALaunchedVMJoinsAsPlannedAndLeavesNothingBehind(t *testing.T) {
	each(t, connected, map[string]emulator.Timing{"at once": {}, "lifelike": emulator.Lifelike}, func(w *world, timing emulator.Timing) {
		w.azure.SetTiming(timing)
		req := w.request("default-a", spot(d4), aks.Spec{})
		req.Claim.Spec.Taints = []corev1.Taint{{Key: "team", Value: "a", Effect: corev1.TaintEffectNoSchedule}}
		req.Claim.Spec.StartupTaints = []corev1.Taint{{Key: "agent", Effect: corev1.TaintEffectNoExecute}}
		vm, node := w.boot(req)

		for key, want := range req.Labels {
			if node.Labels[key] != want {
				w.Errorf("label %s is %q, want %q", key, node.Labels[key], want)
			}
		}
		for _, taint := range []corev1.Taint{req.Claim.Spec.Taints[0], req.Claim.Spec.StartupTaints[0], karpv1.UnregisteredNoExecuteTaint} {
			if !cluster.HasTaint(node.Spec.Taints, taint) {
				w.Errorf("the node lacks the taint %s", taint.ToString())
			}
		}
		c := w.store.Get()
		_, planned := c.Resources(c.Size(d4), req.Class)
		if got := cluster.ResourcesOf(node.Status.Allocatable); got.Memory != planned.Memory || got.MilliCPU != planned.MilliCPU || !planned.Fits(got) {
			w.Errorf("the node has %+v, and the planner counted on %+v", got, planned)
		}
		got, err := w.p.Get(w.ctx, "default-a")
		w.must(err)
		if got.ProviderID != node.Spec.ProviderID || got.Offering != spot(d4) || got.ImageID != req.Class.Status.Images[0].ID || !got.Own || len(vm.Extensions) != 2 {
			w.Errorf("got %+v with extensions %v, for node %s", got, vm.Extensions, node.Spec.ProviderID)
		}

		w.must(w.p.Delete(w.ctx, "default-a"))
		w.must(w.p.Delete(w.ctx, "default-a"))
		w.wait(time.Second)
		w.wantResources(0, 0)
		if _, err := w.p.Get(w.ctx, "default-a"); !errors.Is(err, cloud.ErrNotFound) {
			w.Errorf("Get of a deleted VM: %v", err)
		}
	})
}

func TestCase09AnOSDiskThatDoesNotFitIsManaged(t *testing.T) {
	trusted := &aks.Security{TrustedLaunch: &aks.TrustedLaunch{VTPM: true}}
	type disk struct {
		spec      aks.Spec
		placement string
	}
	each(t, connected, map[string]disk{
		"too large":                    {aks.Spec{OSDiskSizeGB: 128}, ""},
		"larger in GiB but not in GB":  {aks.Spec{OSDiskSizeGB: 105}, ""},
		"exactly":                      {aks.Spec{OSDiskSizeGB: 100}, "ResourceDisk"},
		"no room for Trusted Launch":   {aks.Spec{OSDiskSizeGB: 100, Security: trusted}, ""},
		"with room for Trusted Launch": {aks.Spec{OSDiskSizeGB: 99, Security: trusted}, "ResourceDisk"},
	}, func(w *world, c disk) {
		vm, _ := w.boot(w.request("a", onDemand(local), c.spec))
		if creates := len(w.azure.Calls(emulator.CreateVM)); vm.Placement != c.placement || vm.DiskGB != int(c.spec.OSDiskSizeGB) || creates != 1 {
			w.Errorf("%d creates gave %d GB on %q, want one, on %q", creates, vm.DiskGB, vm.Placement, c.placement)
		}
	})
}

func TestEachSizeBootsItsOwnImage(t *testing.T) {
	type image struct {
		size, family, want string
	}
	each(t, connected, map[string]image{
		"Ubuntu":            {d4, "", "/2404gen2containerd/"},
		"Ubuntu arm64":      {arm4, aks.Ubuntu2204, "/2204gen2arm64containerd/"},
		"Azure Linux GPU":   {gpu, aks.AzureLinux, "/V3gen2/"},
		"Azure Linux arm64": {arm4, aks.AzureLinux, "/V3gen2arm64/"},
	}, func(w *world, c image) {
		o := onDemand(c.size)
		o.Zone = aks.NoZone
		vm, node := w.boot(w.request("a", o, aks.Spec{ImageFamily: c.family}))
		wantText(w, vm.ImageID, c.want)
		if gpus := node.Status.Allocatable["nvidia.com/gpu"]; gpus.IsZero() == (c.size == gpu) || vm.Offering != o {
			w.Errorf("%v has %v GPUs", vm.Offering, gpus.Value())
		}
	})
}

func TestEachNetworkModeJoins(t *testing.T) {
	type mode struct {
		plugin    acs.NetworkPlugin
		mode      acs.NetworkPluginMode
		dataplane acs.NetworkDataplane
		addresses int
		pods      int64
	}
	each(t, unconnected, map[string]mode{
		"overlay with Cilium":     {"azure", "overlay", "cilium", 1, 250},
		"node subnet":             {"azure", "", "azure", 30, 30},
		"node subnet with Cilium": {"azure", "", "cilium", 30, 30},
		"own plugin":              {"none", "", "", 1, 250},
	}, func(w *world, c mode) {
		w.azure.EditCluster(func(m *acs.ManagedClusterProperties) {
			m.NetworkProfile.NetworkPlugin, m.NetworkProfile.NetworkPluginMode, m.NetworkProfile.NetworkDataplane = &c.plugin, &c.mode, &c.dataplane
		})
		w.connect()
		_, node := w.boot(w.request("a", onDemand(d4), aks.Spec{}))
		if nic := w.azure.NICs()[0]; nic.Addresses != c.addresses || node.Status.Allocatable.Pods().Value() != c.pods || int64(w.store.Get().MaxPods) != c.pods {
			w.Errorf("%d addresses, %v pods, %d planned", nic.Addresses, node.Status.Allocatable.Pods(), w.store.Get().MaxPods)
		}
	})
}

func TestTheNICJoinsThePoolsAndOutsideAKSsSubnetTheSecurityGroup(t *testing.T) {
	connected(t, func(w *world) {
		w.azure.SetBackendPools(emulator.OutboundPool, "kubernetes", "kubernetes-ipv6")
		w.azure.SetSubnet("apps", 256)
		w.boot(w.request("a", onDemand(d2), aks.Spec{}))
		w.boot(w.request("b", onDemand(d4), aks.Spec{VNETSubnetID: emulator.SubnetID("apps")}))
		a, b := w.azure.NICs()[0], w.azure.NICs()[1]
		if !slices.Equal(a.Pools, []string{emulator.OutboundPool, "kubernetes"}) || a.SecurityGroup != "" || a.Accelerated {
			w.Errorf("a has %+v", a)
		}
		if b.Subnet != "apps" || b.SecurityGroup == "" || !b.Accelerated {
			w.Errorf("b has %+v", b)
		}
	})
}

func TestEachLaunchReadsTheLongestLivedToken(t *testing.T) {
	connected(t, func(w *world) {
		const short, long = "short0.0000000000000000", "long00.1111111111111111"
		w.must(w.kube.Delete(w.ctx, emulator.BootstrapToken(demoToken, time.Time{})))
		_, err := w.launch("a", onDemand(d4))
		wantText(w, w.wantClass(err, cloud.Refused).Message, "no live bootstrap token")
		w.wantResources(0, 0)

		w.cluster.Add(emulator.BootstrapToken(long, time.Now().Add(48*time.Hour)), emulator.BootstrapToken(short, time.Now().Add(time.Hour)))
		if vm, _ := w.boot(w.request("a", onDemand(d4), aks.Spec{})); vm.Config.GetBootstrappingConfig().GetTlsBootstrappingToken() != long {
			w.Error("the VM did not get the token that lasts longest")
		}
		w.wait(49 * time.Hour)
		_, err = w.launch("b", onDemand(d4))
		wantText(w, w.wantClass(err, cloud.Refused).Message, "no live bootstrap token")
	})
}

func TestALaunchCutShortAtAnyMomentIsAdopted(t *testing.T) {
	connected(t, func(w *world) {
		w.azure.SetTiming(emulator.Lifelike)
		for after := 100 * time.Millisecond; after < 2*time.Minute; after = after * 3 / 2 {
			first := w.request("a", onDemand(d4), aks.Spec{})
			ctx, cancel := context.WithTimeout(w.ctx, after)
			if _, err := w.p.Launch(ctx, first); err == nil {
				_ = w.p.Finish(ctx, first.Claim.Name)
			}
			cancel()
			_, made := w.azure.VM("aks-a")
			w.connect()
			vm, _ := w.boot(w.request("a", spot(a4), aks.Spec{}))
			if (vm.Offering == first.Offering) != made || len(vm.Extensions) != 2 {
				w.Errorf("cut after %v: got %v with %v", after, vm.Offering, vm.Extensions)
			}
			w.wantResources(1, 1)
			w.must(w.p.Delete(w.ctx, "a"))
		}
	})
}

func TestAFailureThatNobodySawIsLearnedFromTheVM(t *testing.T) {
	connected(t, func(w *world) {
		w.azure.SellOut(a4)
		for _, next := range []string{a4, d4} {
			ctx, cancel := context.WithTimeout(w.ctx, 200*time.Millisecond)
			_, _ = w.p.Launch(ctx, w.request("a", onDemand(a4), aks.Spec{}))
			cancel()
			_, err := w.launch("a", onDemand(next))
			if next == a4 {
				_ = w.wantClass(err, cloud.Unavailable)
				w.wantResources(0, 0)
			} else if c := w.store.Get(); err != nil || c.Blocked(c.Size(a4), "westus2-1", "on-demand", time.Now()) == nil {
				w.Errorf("error %v, blocks %v", err, c.Blocks)
			}
		}
		if n := len(w.azure.Calls(emulator.CreateVM)); n != 3 {
			w.Errorf("%d creates, want 3", n)
		}
	})
}

func TestWhatAzureWouldRefuseIsRefusedBeforeAnythingIsMade(t *testing.T) {
	each(t, connected, map[string]func(*cloud.Request){
		"a long name": func(r *cloud.Request) { r.Claim.Name = "a123456789a123456789a123456789a123456789a123456789a123456789" },
		"a spaced taint": func(r *cloud.Request) {
			r.Claim.Spec.Taints = []corev1.Taint{{Key: "a --anonymous-auth=true", Effect: "NoSchedule"}}
		},
		"a malformed label": func(r *cloud.Request) { r.Labels["team"] = "a,b=c" },
		"FIPS":              func(r *cloud.Request) { r.Class.Spec.FIPSMode = aks.FIPS },
	}, func(w *world, spoil func(*cloud.Request)) {
		req := w.request("a", onDemand(d4), aks.Spec{})
		spoil(&req)
		_, err := w.p.Launch(w.ctx, req)
		_ = w.wantClass(err, cloud.Refused)
		w.wantResources(0, 0)
	})
}

func TestLabelsThatAKubeletMayNotSetAreLeftForRegistration(t *testing.T) {
	connected(t, func(w *world) {
		req := w.request("a", onDemand(d4), aks.Spec{})
		req.Labels["node-role.kubernetes.io/web"], req.Labels["node.kubernetes.io/tier"], req.Labels["notkubernetes.io/a"] = "", "web", "b"
		_, node := w.boot(req)
		if _, set := node.Labels["node-role.kubernetes.io/web"]; set || node.Labels["node.kubernetes.io/tier"] != "web" || node.Labels["notkubernetes.io/a"] != "b" {
			w.Errorf("labels are %v", node.Labels)
		}
	})
}

func TestTagsArePatchedInPlaceAndOnlyWhenTheyDiffer(t *testing.T) {
	connected(t, func(w *world) {
		req := w.request("a", onDemand(d4), aks.Spec{Tags: map[string]string{"old": "1", "example.com/team": "shop"}})
		w.boot(req)
		req.Class.Spec.Tags = map[string]string{"example.com/team": "cart"}
		w.must(w.p.Retag(w.ctx, req.Claim, req.Class))
		w.must(w.p.Retag(w.ctx, req.Claim, req.Class))
		want := map[string]string{"example.com_team": "cart", tagCluster: emulator.ClusterName, tagPool: "default", tagBilling: "linux", tagClaim: "a"}
		vm := w.vm("a")
		for _, got := range []map[string]string{vm.Tags, w.azure.NICs()[0].Tags, vm.Extensions[0].Tags, vm.Extensions[1].Tags} {
			if !maps.Equal(got, want) {
				w.Errorf("tags are %v, want %v", got, want)
			}
		}
		if n := len(w.azure.Calls(emulator.UpdateVM, emulator.CreateVM)); n != 2 {
			w.Errorf("the VM was written %d times, want 2", n)
		}
	})
}
