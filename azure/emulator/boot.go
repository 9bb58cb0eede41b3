package emulator

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	configv1 "github.com/Azure/agentbaker/aks-node-controller/pkg/gen/aksnodeconfig/v1"
	"github.com/Azure/agentbaker/aks-node-controller/pkg/nodeconfigutils"
	acs "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Quirk makes VMs boot badly. It applies to those created after Misboot.
type Quirk struct {
	// InstanceType narrows it to a size, and Times to that many VMs. Zero means all.
	InstanceType string
	Times        int
	// NeverJoins keeps the node away without a word. ExitCode fails the bootstrap script.
	NeverJoins bool
	ExitCode   int
	// LessMemory is the bytes by which the node falls short of the catalogue's estimate.
	LessMemory int64
	// Taints are on the node besides those of its kubelet's flags.
	Taints []corev1.Taint
	// KubeletVersion, such as v1.34.4, replaces the version that was asked for.
	KubeletVersion string
}

// Misboot adds a quirk until it is used up or remove is called.
func (e *Emulator) Misboot(q Quirk) (remove func()) { return enlist(e, &e.quirks, &q) }

func (e *Emulator) takeQuirk(v *vm) Quirk {
	i := slices.IndexFunc(e.quirks, func(q *Quirk) bool { return matches(q.InstanceType, v.Offering.InstanceType) })
	if i < 0 {
		return Quirk{}
	}
	q := e.quirks[i]
	spend(&e.quirks, i, &q.Times)
	return *q
}

var configBlock = regexp.MustCompile(`base64 -d >` + regexp.QuoteMeta(nodeconfigutils.AKSNodeConfigFilePath) + `\n`)

// decodeCustomData finds the configuration in the boothook of cloud-init's MIME document.
func decodeCustomData(encoded string) (*configv1.Configuration, error) {
	document, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, err
	}
	at := configBlock.FindIndex(document)
	if at == nil {
		return nil, errors.New("no configuration for aks-node-controller")
	}
	block, _, _ := strings.Cut(string(document[at[1]:]), "\n")
	data, err := base64.StdEncoding.DecodeString(block)
	if err != nil {
		return nil, err
	}
	return nodeconfigutils.UnmarshalConfigurationV1(data)
}

// boot runs the bootstrap script, and starts the kubelet if that went well.
func (e *Emulator) boot(v *vm) {
	if v.provisioned {
		return // powered off first
	}
	defer e.endScript(v)
	if v.exitCode, v.Problem = e.runScript(v); v.Problem != "" {
		return
	}
	node, err := e.nodeOf(v)
	if err != nil {
		v.exitCode, v.Problem = 34, "the kubelet did not start: "+err.Error()
		return
	}
	e.register(v, node, time.Second)
}

// runScript returns what is wrong with a VM's configuration. Some faults leave the exit code at 0.
func (e *Emulator) runScript(v *vm) (exitCode int, problem string) {
	c, managed, n := v.Config, e.managed.Properties, e.nics[v.NIC]
	if c == nil {
		return 1, "the custom data holds no configuration"
	}
	network, kubelet := managed.NetworkProfile, ptr.Deref(managed.IdentityProfile["kubeletidentity"], acs.UserAssignedIdentity{})
	overlay := ptr.Deref(network.NetworkPluginMode, "") == acs.NetworkPluginModeOverlay
	cilium := ptr.Deref(network.NetworkDataplane, "") == acs.NetworkDataplaneCilium
	nodeSubnet := ptr.Deref(network.NetworkPlugin, "") == acs.NetworkPluginAzure && !overlay
	azureCNI := c.GetNetworkConfig().GetNetworkPlugin() == configv1.NetworkPlugin_NETWORK_PLUGIN_AZURE
	labels := c.GetKubeletConfig().GetKubeletNodeLabels()
	switch err := nodeconfigutils.Validate(c); {
	case err != nil:
		return 1, err.Error()
	case v.quirk.ExitCode != 0:
		return v.quirk.ExitCode, "the bootstrap script was made to fail"
	case v.quirk.NeverJoins:
		return 0, "the VM was made never to join"
	case ptr.Deref(network.OutboundType, "") == acs.OutboundTypeLoadBalancer && !slices.Contains(n.Pools, OutboundPool):
		return 50, "the NIC is not in the outbound pool"
	case c.GetApiServerConfig().GetApiServerName() != ptr.Deref(managed.PrivateFQDN, *managed.Fqdn):
		return 52, "the API server's name does not resolve"
	case azureCNI && c.GetNetworkConfig().GetVnetCniPluginsUrl() == "":
		return 41, "Azure CNI has no download address"
	case !c.GetNeedsCgroupv2():
		return 34, "the image uses cgroup v2"
	case c.GetKubeBinaryConfig().GetPodInfraContainerImageUrl() == "":
		return 0, "containerd has no sandbox image"
	case c.GetVmSize() != v.Offering.InstanceType || !strings.EqualFold(c.GetClusterConfig().GetResourceGroup(), NodeResourceGroup):
		return 0, "the configuration names another size or resource group"
	case c.GetAuthConfig().GetAssignedIdentityId() != ptr.Deref(kubelet.ClientID, "") || !slices.Contains(v.identities, ptr.Deref(kubelet.ResourceID, "")):
		return 0, "the VM lacks the kubelet identity"
	case azureCNI != (nodeSubnet && !cilium):
		return 0, "the network plugin is not the cluster's"
	case nodeSubnet && fmt.Sprint(n.Addresses) != c.GetKubeletConfig().GetKubeletFlags()["--max-pods"]:
		return 0, "the NIC lacks an address for each pod"
	case overlay && (labels["kubernetes.azure.com/nodenetwork-vnetguid"] != vnetGUID || labels["kubernetes.azure.com/network-subnet"] != n.Subnet):
		return 0, "the overlay network cannot place the node from its labels"
	case cilium && labels["kubernetes.azure.com/ebpf-dataplane"] != "cilium":
		return 0, "Cilium's DaemonSet does not select the node"
	}
	return 0, ""
}

// register tries to join until it succeeds or the VM goes, as a kubelet does.
func (e *Emulator) register(v *vm, node *corev1.Node, backoff time.Duration) {
	token := v.Config.GetBootstrappingConfig().GetTlsBootstrappingToken()
	ca, _ := base64.StdEncoding.DecodeString(v.Config.GetKubernetesCaCert()) // a malformed one is refused as the wrong one
	e.tell(func(ctx context.Context) {
		unlock := e.lock()
		off := v.State == deleting
		unlock()
		if off {
			return
		}
		err := e.cluster.Admit(ctx, token, ca)
		if err == nil {
			err = e.cluster.Join(ctx, node.DeepCopy())
		}
		defer e.lock()()
		if v.Joined, v.Problem = err == nil, ""; err != nil {
			v.Problem = err.Error()
			e.after(backoff, func() { e.register(v, node, min(2*backoff, time.Minute)) })
		}
	})
}
