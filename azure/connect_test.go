package azure

import (
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	acs "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"golang.org/x/crypto/ssh"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/sim"
)

type managed = acs.ManagedClusterProperties

func napOn(m *managed) { m.NodeProvisioningProfile.Mode = new(acs.NodeProvisioningModeAuto) }

func (w *world) wantOnlyReads() {
	w.Helper()
	for _, c := range w.azure.Calls() {
		if c.Method != http.MethodGet {
			w.Errorf("%s was called", c.Op)
		}
	}
	if n := w.cluster.Writes("joiner"); n > 0 {
		w.Errorf("%d writes to the cluster", n)
	}
}

func TestConnectFillsTheStoreAndWritesNothing(t *testing.T) {
	unconnected(t, func(w *world) {
		w.azure.SetQuota("Standard NCASv3_T4 Family", 8, 4)
		w.connect()
		got, want := w.store.Get(), testCatalog()
		if !reflect.DeepEqual(got.Sizes, want.Sizes) {
			w.Errorf("the sizes changed on their way through the APIs: %+v", got.Sizes[0])
		}
		if got.Region != "westus2" || got.Source != "emulator" || !got.PricesAsOf.Equal(want.PricesAsOf) || got.Estimated ||
			got.Quota["standardncasv3_t4family"].Used != 4 || got.ClusterLabels[aks.LabelCluster] != emulator.NodeResourceGroup || w.p.Subscription() != emulator.Subscription {
			w.Errorf("got %+v", got)
		}
		w.wantOnlyReads()
	})
}

func karpenterLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: cluster.KarpenterLease},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: new("karpenter-0"), LeaseDurationSeconds: new(int32(15)), RenewTime: &metav1.MicroTime{Time: time.Now()}}}
}

func TestConnectRefusesToLeadAndNamesTheCause(t *testing.T) {
	edit := func(change func(*managed)) func(*world, *Options) {
		return func(w *world, _ *Options) { w.azure.EditCluster(change) }
	}
	causes := map[string]func(*world, *Options){
		"node auto provisioning": edit(napOn),
		"locked down": edit(func(m *managed) {
			m.NodeResourceGroupProfile = &acs.ManagedClusterNodeResourceGroupProfile{RestrictionLevel: new(acs.RestrictionLevelReadOnly)}
		}),
		"kubenet": edit(func(m *managed) { m.NetworkProfile.NetworkPlugin = new(acs.NetworkPluginKubenet) }),
		"Calico":  edit(func(m *managed) { m.NetworkProfile.NetworkPolicy = new(acs.NetworkPolicyCalico) }),
		"IPv6": edit(func(m *managed) {
			m.NetworkProfile.IPFamilies = append(m.NetworkProfile.IPFamilies, new(acs.IPFamilyIPv6))
		}),
		"Basic load balancer": edit(func(m *managed) { m.NetworkProfile.LoadBalancerSKU = new(acs.LoadBalancerSKUBasic) }),
		"pod subnet":          edit(func(m *managed) { m.AgentPoolProfiles[0].PodSubnetID = new(emulator.SubnetID("pods")) }),
		"no kubelet identity": edit(func(m *managed) { m.IdentityProfile = nil }),
		"stopped":             edit(func(m *managed) { m.PowerState.Code = new(acs.CodeStopped) }),
		"RBAC is off":         edit(func(m *managed) { m.EnableRBAC = new(false) }),
		"network-isolated": edit(func(m *managed) {
			m.BootstrapProfile = &acs.ManagedClusterBootstrapProfile{ArtifactSource: new(acs.ArtifactSourceCache)}
		}),
		"karpenter-0 holds": func(w *world, _ *Options) { w.cluster.Add(karpenterLease()) },
		"Machine API": func(w *world, _ *Options) {
			w.installCRDs()
			claim := claimFor("a")
			claim.Status.ProviderID = emulator.ProviderID("aks-aksmanagedap-a-1234-vm")
			w.cluster.Add(claim)
		},
		"no live bootstrap token": func(w *world, _ *Options) { w.must(w.kube.Delete(w.ctx, emulator.ClusterObjects()[0])) },
		"may list Secrets": func(w *world, _ *Options) {
			w.cluster.Deny(func(r sim.Request) bool { return r.Resource == "secrets" })
		},
		"1.34 and later":        func(_ *world, o *Options) { o.Set = map[string]string{"kubernetes-version": "1.33.5"} },
		"--role 'Reader'":       func(w *world, _ *Options) { w.azure.Deny("Microsoft.ContainerService/managedClusters/read") },
		"'Network Contributor'": func(w *world, _ *Options) { w.azure.Deny("Microsoft.Network/virtualNetworks/read") },
		"not look like an AKS": func(w *world, _ *Options) {
			w.must(w.kube.Delete(w.ctx, w.azure.SystemNode(0, testCatalog().Sizes[0])))
			w.cluster.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "kind"}})
		},
		"the nodes of this context": func(w *world, o *Options) {
			o.Cluster = emulator.ClusterID
			w.azure.EditCluster(func(m *managed) { m.NodeResourceGroup = new("MC_other") })
		},
	}
	for cause, arrange := range causes {
		t.Run(cause, func(t *testing.T) {
			unconnected(t, func(w *world) {
				o := w.options()
				arrange(w, &o)
				_, err := Connect(w.ctx, o)
				if err == nil {
					w.Fatal("joiner would lead")
				}
				wantText(w, err.Error(), "cannot lead", cause, "\nFix: ")
			})
		})
	}
}

func TestAStoppedKarpentersLeaseIsNoObstacle(t *testing.T) {
	unconnected(t, func(w *world) {
		w.cluster.Add(karpenterLease())
		w.wait(16 * time.Second)
		w.connect()
	})
}

func TestOptionsAreChecked(t *testing.T) {
	for want, o := range map[string]Options{
		"loopback":       {Emulator: "http://example.invalid:80"},
		"not a loopback": {Emulator: "http://localhost@example.invalid"},
		"is not a loop":  {Emulator: "127.0.0.1:80"},
		"china, public":  {Cloud: "germany"},
		"az aks show":    {Cluster: "demo"},
		"no setting":     {Set: map[string]string{"subnet-id": "x"}},
	} {
		if err := o.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", o, err, want)
		}
	}
}

func TestAnEmulatedClusterWithoutTheFlagSeeksNoCredential(t *testing.T) {
	// Should the guard fail, the chain holds only a credential that is not configured, and so calls nothing.
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
	t.Setenv("AZURE_TENANT_ID", "")
	unconnected(t, func(w *world) {
		o := w.options()
		o.Emulator = ""
		if _, err := Open(w.ctx, o); err == nil || !strings.Contains(err.Error(), "Pass --emulator") {
			w.Errorf("got %v", err)
		}
	})
}

func TestTheCloudFollowsTheRegion(t *testing.T) {
	for region, want := range map[string]string{"westus2": "public", "chinanorth3": "china", "usgovvirginia": "usgov", "usdodeast": "usgov"} {
		if got := new(Options).environment(region); !reflect.DeepEqual(got, clouds[want]) {
			t.Errorf("%s is not in the %s cloud", region, want)
		}
	}
}

func TestWhatTheClusterSaysAndWhatTheUserOverridesReachTheVM(t *testing.T) {
	unconnected(t, func(w *world) {
		w.azure.SetSubnet("nodes", 256)
		w.azure.EditCluster(func(m *managed) {
			m.LinuxProfile, m.PrivateFQDN, m.DiskEncryptionSetID = nil, new("private.invalid"), new("/des")
			m.AgentPoolProfiles[0].VnetSubnetID = new(emulator.SubnetID("nodes"))
			m.HTTPProxyConfig = &acs.ManagedClusterHTTPProxyConfig{HTTPSProxy: new("http://proxy.invalid"), NoProxy: []*string{new("localhost")}}
			m.SecurityProfile = &acs.ManagedClusterSecurityProfile{CustomCATrustCertificates: [][]byte{[]byte("pem")}}
		})
		o := w.options()
		o.Cluster, o.Set = emulator.ClusterID, map[string]string{"dns-service-ip": "10.9.9.9", "admin-user": "ops", "cluster-tag": "old-name"}
		var err error
		w.p, err = Connect(w.ctx, o)
		w.must(err)
		vm, _ := w.boot(w.request("a", onDemand(d4), aks.Spec{}))
		wantText(w, vm.Config.String(), "private.invalid", "http://proxy.invalid", "cGVt", "10.9.9.9", "emulated-tenant", "aks-agentpool-12345678-routetable")
		wantText(w, string(vm.Request), `"/des"`, "/home/ops/", "old-name")
		_, _, _, _, err = ssh.ParseAuthorizedKey([]byte(*w.sent(vm).OSProfile.LinuxConfiguration.SSH.PublicKeys[0].KeyData))
		if err != nil || w.azure.NICs()[0].Subnet != "nodes" || len(w.azure.Calls(emulator.ListClusters)) > 0 {
			w.Errorf("key: %v; NIC: %+v", err, w.azure.NICs()[0])
		}
	})
}

func TestChangesToTheClusterAreFollowed(t *testing.T) {
	connected(t, func(w *world) {
		w.refresh()
		w.azure.EditCluster(func(m *managed) { m.IdentityProfile["kubeletidentity"].ClientID = new("rotated") })
		w.wait(clusterRefresh)
		if _, node := w.boot(w.request("a", onDemand(d4), aks.Spec{})); node.Labels[aks.LabelKubeletIdentity] != "rotated" || w.store.Get().ClusterLabels[aks.LabelKubeletIdentity] != "rotated" {
			w.Error("the new kubelet identity was not taken up")
		}
		w.azure.EditCluster(napOn)
		w.wait(clusterRefresh)
		_, err := w.launch("b", onDemand(d4))
		wantText(w, w.wantClass(err, cloud.Refused).Message, "node auto provisioning")
	})
}

func TestACompanionReadsAClusterThatItCouldNotLead(t *testing.T) {
	unconnected(t, func(w *world) {
		w.azure.EditCluster(napOn)
		c, err := Open(w.ctx, w.options())
		w.must(err)
		if got := w.store.Get(); !c.NAP() || got.Size(d4).OnDemand != 0.2 || got.Quota[catalog.RegionalQuota].Limit == 0 {
			w.Errorf("NAP is %v; the store has %+v", c.NAP(), got)
		}
		w.wantOnlyReads()
	})
}

func TestQuotaThatCannotBeReadIsKeptAWhileAndThenUnknown(t *testing.T) {
	connected(t, func(w *world) {
		w.refresh()
		w.azure.Deny("Microsoft.Compute/locations/usages/read")
		if w.wait(quotaLife - time.Minute); len(w.store.Get().Quota) == 0 {
			w.Error("quota was dropped at once")
		}
		if w.wait(quotaRefresh); len(w.store.Get().Quota) > 0 {
			w.Error("old quota still limits plans")
		}
		w.connect()
	})
}

func TestClusterLabelIsAValidValue(t *testing.T) {
	long := strings.Repeat("a", 62)
	for group, want := range map[string]string{"MC_a_b": "MC_a_b", "rg(1)": "rg-1-z", long + "_b": long + "z", long + "bc": long + "b"} {
		if got := clusterLabel(group); got != want {
			t.Errorf("%q gives %q, want %q", group, got, want)
		}
	}
}

func TestDiagnoseGivesAFixForEachFinding(t *testing.T) {
	unconnected(t, func(w *world) {
		report := func() (text string) {
			d, err := Diagnose(w.ctx, w.options())
			w.must(err)
			for _, f := range d.Findings {
				if (f.Status == Passed) != (f.Fix == "") {
					w.Errorf("%+v", f)
				}
				text += strings.Join([]string{string(f.Status), f.Check, f.Detail, f.Fix}, ": ") + "\n"
			}
			return text
		}
		healthy := report()
		wantText(w, healthy, "ok: sign-in", "ok: cluster", "ok: network", "ok: autoscalers", "ok: token", "ok: roles", "ok: quota", "boots 2404gen2containerd")
		if strings.Contains(healthy, "failed:") || strings.Contains(healthy, "warning:") || strings.Contains(healthy, demoToken[7:]) {
			w.Error(healthy)
		}

		w.azure.Deny("Microsoft.Compute/virtualMachines/delete", "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action")
		w.azure.SetQuota(catalog.RegionalQuota, 10, 4)
		w.azure.EditCluster(func(m *managed) { m.AgentPoolProfiles[0].EnableAutoScaling = new(true) })
		w.azure.Inject(emulator.Fault{Op: emulator.ListPrices, Error: emulator.InternalError})
		w.cluster.Add(karpenterLease())
		wantText(w, report(), "lacks Microsoft.Compute/virtualMachines/delete: az role assignment create --assignee emulated-user --role 'Virtual Machine Contributor'",
			"--role 'Managed Identity Operator'", "warning: quota: 4 of 10", "--disable-cluster-autoscaler", "scale deployment karpenter", "warning: sizes")
		w.wantOnlyReads()
	})
}
