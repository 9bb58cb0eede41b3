package azure

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	configv1 "github.com/Azure/agentbaker/aks-node-controller/pkg/gen/aksnodeconfig/v1"
	"github.com/Azure/agentbaker/aks-node-controller/pkg/nodeconfigutils"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
)

// The other tests are worth only what the emulator refuses. These spoil good requests on their way.

func TestTheEmulatorRefusesWhatAzureWould(t *testing.T) {
	type spoilt struct{ from, to, want string }
	each(t, connected, map[string]spoilt{
		"zone":         {`"zones":["1"]`, `"zones":["4"]`, "SkuNotAvailable"},
		"size":         {local, "Standard_Z1", "VM size is not valid"},
		"placement":    {`"diffDiskSettings":{"option":"Local","placement":"ResourceDisk"}`, `"diffDiskSettings":{"option":"Local","placement":"CacheDisk"}`, "does not fit the CacheDisk"},
		"disk":         {`"diskSizeGB":100`, `"diskSizeGB":101`, "does not fit"},
		"caching":      {`"ReadOnly"`, `"ReadWrite"`, "ReadOnly caching"},
		"architecture": {"gen2containerd", "gen2arm64containerd", "CPU architecture"},
		"image":        {"/versions/", "/versions/9", "GalleryImageNotFound"},
		"eviction":     {`"evictionPolicy":"Delete"`, `"evictionPolicy":"Deallocate"`, "eviction policy Delete"},
		"key":          {"/.ssh/authorized_keys", "/key", "authorized_keys"},
		"location":     {`"location":"westus2"`, `"location":"eastus"`, "InvalidResourceLocation"},
		"tag":          {tagPool, "karpenter.sh/nodepool", "InvalidTag"},
		"subnet":       {"/subnets/aks-subnet", "/subnets/none", "InvalidResourceReference"},
		"NIC":          {"/networkInterfaces/aks-a", "/networkInterfaces/aks-b", "not found"},
	}, func(w *world, c spoilt) {
		w.tamper = func(_ *http.Request, body []byte) []byte { return bytes.ReplaceAll(body, []byte(c.from), []byte(c.to)) }
		_, err := w.p.Launch(w.ctx, w.request("a", spot(local), aks.Spec{OSDiskSizeGB: 100}))
		if err == nil {
			w.Fatal("the VM was made")
		}
		wantText(w, err.Error(), c.want)
	})
}

func TestTheEmulatorJoinsNoNodeThatCouldNot(t *testing.T) {
	type config = configv1.Configuration
	spoilers := map[string]func(*config){
		"token is unknown":    func(c *config) { c.BootstrappingConfig.TlsBootstrappingToken = new("demo00.ffffffffffffffff") },
		"unknown authority":   func(c *config) { c.KubernetesCaCert = "b3RoZXI=" },
		"does not resolve":    func(c *config) { c.ApiServerConfig.ApiServerName = "https://" + emulator.APIServerName },
		"cgroup v2":           func(c *config) { c.NeedsCgroupv2 = nil },
		"no sandbox image":    func(c *config) { c.KubeBinaryConfig = nil },
		"kubelet identity":    func(c *config) { c.AuthConfig.AssignedIdentityId = "other" },
		"no download address": func(c *config) { c.NetworkConfig.NetworkPlugin = configv1.NetworkPlugin_NETWORK_PLUGIN_AZURE },
		"cannot place":        func(c *config) { delete(c.KubeletConfig.KubeletNodeLabels, aksLabel+"network-subnet") },
		"may not set":         func(c *config) { c.KubeletConfig.KubeletNodeLabels["node-role.kubernetes.io/web"] = "" },
		"unknown flag":        func(c *config) { c.KubeletConfig.KubeletFlags["--cloud-config"] = "/azure.json" },
		"needs the feature":   func(c *config) { c.KubeletConfig.KubeletFlags["--cpu-cfs-quota-period"] = "5ms" },
		"malformed or":        func(c *config) { c.KubeletConfig.KubeletFlags["--register-with-taints"] = "a" },
		"route_table is":      func(c *config) { c.ClusterConfig.ClusterNetworkConfig.RouteTable = "" },
	}
	connected(t, func(w *world) {
		good, _ := w.boot(w.request("good", onDemand(d4), aks.Spec{}))
		data, _ := nodeconfigutils.MarshalConfigurationV1(good.Config)
		for want, spoil := range spoilers {
			w.tamper = func(r *http.Request, body []byte) []byte {
				var vm armcompute.VirtualMachine
				if !strings.HasSuffix(r.URL.Path, "/virtualMachines/aks-a") || json.Unmarshal(body, &vm) != nil {
					return body
				}
				c, _ := nodeconfigutils.UnmarshalConfigurationV1(data)
				spoil(c)
				*vm.Properties.OSProfile.CustomData, _ = nodeconfigutils.CustomData(c)
				body, _ = json.Marshal(vm)
				return body
			}
			_, err := w.launch("a", onDemand(d4))
			w.must(err)
			if w.wait(time.Minute); w.vm("a").Joined {
				w.Errorf("joined despite %q", want)
			}
			wantText(w, w.vm("a").Problem, want)
			w.must(w.p.Delete(w.ctx, "a"))
		}
	})
}

func TestTheEmulatorKeepsCount(t *testing.T) {
	each(t, connected, map[string]func(*world) string{
		"subnet": func(w *world) string { w.azure.SetSubnet("aks-subnet", 6); return "SubnetIsFull" },
		"regional": func(w *world) string {
			w.azure.SetQuota(catalog.RegionalQuota, 6, 0)
			return "Total Regional Cores quota"
		},
	}, func(w *world, limit func(*world) string) {
		want := limit(w)
		w.boot(w.request("a", onDemand(d4), aks.Spec{}))
		_, err := w.launch("b", onDemand(d4))
		if err == nil {
			w.Fatal("a second VM was made")
		}
		wantText(w, err.Error(), want)
		w.must(w.p.Delete(w.ctx, "a"))
		w.boot(w.request("b", onDemand(d4), aks.Spec{}))
	})
}

func TestTheEmulatorThrottlesAClientThatDoesNotPaceItself(t *testing.T) {
	connected(t, func(w *world) {
		w.wait(time.Minute)
		link, served := emulator.URL+emulator.ClusterID+"?api-version=1", 0
		for range 300 {
			req, _ := http.NewRequestWithContext(w.ctx, http.MethodGet, link, nil)
			req.Header.Set("Authorization", "Bearer any")
			resp, err := w.azure.RoundTrip(req)
			w.must(err)
			if resp.Body.Close(); resp.StatusCode == http.StatusOK {
				served++
			} else if resp.StatusCode != http.StatusTooManyRequests || retryAfter(resp) == 0 {
				w.Fatalf("got %s, %v", resp.Status, resp.Header)
			}
		}
		if served != 250 {
			w.Errorf("%d reads were served at once, want 250", served)
		}
	})
}

func TestTheEmulatorStagesQuirksAndEvictions(t *testing.T) {
	connected(t, func(w *world) {
		_, usual := w.boot(w.request("usual", spot(d4), aks.Spec{}))
		w.azure.Misboot(emulator.Quirk{LessMemory: 1 << 30, Taints: []corev1.Taint{{Key: "agent", Effect: "NoSchedule"}}, Times: 1})
		w.azure.Misboot(emulator.Quirk{NeverJoins: true})
		_, node := w.boot(w.request("odd", spot(d4), aks.Spec{}))
		if short := usual.Status.Allocatable.Memory().Value() - node.Status.Allocatable.Memory().Value(); short != 1<<30 || len(node.Spec.Taints) != len(usual.Spec.Taints)+1 {
			w.Errorf("%d bytes short, with taints %v", short, node.Spec.Taints)
		}
		_, err := w.launch("absent", spot(d4))
		if w.wait(time.Hour); err != nil || w.vm("absent").Joined {
			w.Errorf("error %v, or the VM joined", err)
		}

		conditions := func() string {
			w.must(w.kube.Get(w.ctx, client.ObjectKey{Name: cloud.NodeName("odd")}, node))
			return node.Status.String()
		}
		w.must(w.azure.Evict(node.Name, 30*time.Second))
		w.wait(29 * time.Second)
		wantText(w, conditions(), "PreemptionScheduled", "Preempt Scheduled: "+time.Now().Add(time.Second).UTC().Format(http.TimeFormat), "KubeletReady")
		w.wait(2 * time.Second)
		wantText(w, conditions(), "NodeStatusUnknown")
		w.wantResources(2, 2)
	})
}
