package emulator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	acs "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
)

// The emulated cluster.
const (
	Subscription      = "00000000-0000-0000-0000-00000000da7a"
	ResourceGroup     = "demo"
	ClusterName       = "sandbox"
	ClusterID         = subscriptionID + "/resourceGroups/" + ResourceGroup + "/providers/Microsoft.ContainerService/managedClusters/" + ClusterName
	NodeResourceGroup = "MC_demo_sandbox"
	KubeletClientID   = "00000000-0000-0000-0000-0000000c11e7"
	APIServerName     = "sandbox.invalid"

	subscriptionID    = "/subscriptions/" + Subscription
	nodeGroupID       = subscriptionID + "/resourceGroups/" + NodeResourceGroup
	kubeletIdentityID = nodeGroupID + "/providers/Microsoft.ManagedIdentity/userAssignedIdentities/sandbox-agentpool"
	rootCA            = "kube-root-ca.crt"
)

// ProviderID is the provider ID of the Node of a VM such as aks-default-x7k2p.
func ProviderID(vm string) string { return providerID("virtualMachines/" + vm) }

func providerID(resource string) string {
	return "azure://" + subscriptionID + "/resourceGroups/" + strings.ToLower(NodeResourceGroup) + "/providers/Microsoft.Compute/" + resource
}

// managedCluster uses Azure CNI Overlay on a network that AKS made, which is the default of `az aks create`.
func managedCluster(region string) acs.ManagedCluster {
	return acs.ManagedCluster{
		ID: new(ClusterID), Name: new(ClusterName), Location: &region,
		Properties: &acs.ManagedClusterProperties{
			NodeResourceGroup: new(NodeResourceGroup), Fqdn: new(APIServerName), EnableRBAC: new(true),
			PowerState:        &acs.PowerState{Code: new(acs.CodeRunning)},
			AgentPoolProfiles: []*acs.ManagedClusterAgentPoolProfile{{Name: new("system"), Mode: new(acs.AgentPoolModeSystem)}},
			IdentityProfile:   map[string]*acs.UserAssignedIdentity{"kubeletidentity": {ResourceID: new(kubeletIdentityID), ClientID: new(KubeletClientID)}},
			LinuxProfile: &acs.LinuxProfile{AdminUsername: new("azureuser"),
				SSH: &acs.SSHConfiguration{PublicKeys: []*acs.SSHPublicKey{{KeyData: new("ssh-rsa AAAAB3NzaC1yc2E= emulated")}}}},
			NetworkProfile: &acs.NetworkProfile{
				NetworkPlugin: new(acs.NetworkPluginAzure), NetworkPluginMode: new(acs.NetworkPluginModeOverlay),
				NetworkDataplane: new(acs.NetworkDataplaneAzure), NetworkPolicy: new(acs.NetworkPolicyNone),
				LoadBalancerSKU: new(acs.LoadBalancerSKUStandard), OutboundType: new(acs.OutboundTypeLoadBalancer),
				DNSServiceIP: new("10.0.0.10"), IPFamilies: []*acs.IPFamily{new(acs.IPFamilyIPv4)},
			},
			NodeProvisioningProfile: &acs.ManagedClusterNodeProvisioningProfile{Mode: new(acs.NodeProvisioningModeManual)},
		},
	}
}

// EditCluster changes the managed cluster, as `az aks update` would.
func (e *Emulator) EditCluster(edit func(*acs.ManagedClusterProperties)) {
	defer e.lock()()
	edit(e.managed.Properties)
}

func (e *Emulator) listClusters(*request) (reply, *Error) {
	list := page[acs.ManagedCluster]{Value: []acs.ManagedCluster{}}
	if !e.denies("Microsoft.ContainerService/managedClusters/read") {
		list.Value = append(list.Value, e.managed)
	}
	return ok(list)
}

func (e *Emulator) getCluster(r *request) (reply, *Error) {
	if !strings.EqualFold(r.URL.Path, ClusterID) {
		return reply{}, notFound("Microsoft.ContainerService/managedClusters", r.PathValue("cluster"))
	}
	return ok(e.managed)
}

// SystemNode returns node i of the system pool: a scale set member, which joiner does not manage.
// Discovery needs one in the cluster. It is not Ready yet, and the Emulator has no VM for it.
func (e *Emulator) SystemNode(i int, size *catalog.Size) *corev1.Node {
	zone := aks.NoZone
	if len(size.Zones) > 0 {
		zone = e.catalog.ZoneLabel(size.Zones[i%len(size.Zones)])
	}
	const scaleSet = "aks-system-" + suffix + "-vmss"
	name := fmt.Sprintf("%s%06d", scaleSet, i)
	labels := map[string]string{aks.LabelMode: "system", aks.LabelAgentPool: "system", aks.LabelCluster: NodeResourceGroup,
		aks.LabelOSSKU: aks.Ubuntu, aks.LabelKubeletIdentity: KubeletClientID, "kubernetes.azure.com/role": "agent"}
	maps.Copy(labels, e.machineLabels(name, size, zone))
	capacity, allocatable := e.catalog.Resources(size, nil)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{ProviderID: providerID(fmt.Sprintf("virtualMachineScaleSets/%s/virtualMachines/%d", scaleSet, i))},
		Status:     corev1.NodeStatus{Capacity: capacity.List(), Allocatable: allocatable.List()},
	}
}

// ClusterObjects returns what a cluster needs, besides a SystemNode, for VMs to join it: a
// bootstrap token, and the CA, which a real control plane will already have published.
func ClusterObjects() []client.Object {
	return []client.Object{
		BootstrapToken("demo00.0123456789abcdef", time.Time{}),
		&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: rootCA},
			Data:       map[string]string{"ca.crt": "-----BEGIN CERTIFICATE-----\nc2FuZGJveA==\n-----END CERTIFICATE-----\n"},
		},
	}
}

// BootstrapToken returns the Secret of a token "id.secret". With a zero expiry it lasts for ever.
func BootstrapToken(token string, expires time.Time) *corev1.Secret {
	id, secret, _ := strings.Cut(token, ".")
	data := map[string][]byte{"token-id": []byte(id), "token-secret": []byte(secret), "usage-bootstrap-authentication": []byte("true")}
	if !expires.IsZero() {
		data["expiration"] = []byte(expires.UTC().Format(time.RFC3339))
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "bootstrap-token-" + id},
		Type:       corev1.SecretTypeBootstrapToken, Data: data,
	}
}

// Tokens implements Cluster's Admit by reading the cluster. Embed it.
type Tokens struct{ Reader client.Reader }

// Admit judges a kubelet's first call as an API server would.
func (t Tokens) Admit(ctx context.Context, token string, ca []byte) error {
	var published corev1.ConfigMap
	if err := t.Reader.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: rootCA}, &published); err != nil {
		return err
	}
	if !bytes.Equal(bytes.TrimSpace(ca), bytes.TrimSpace([]byte(published.Data["ca.crt"]))) {
		return errors.New("the API server's certificate is signed by an unknown authority")
	}
	sent, stored := BootstrapToken(token, time.Time{}), &corev1.Secret{}
	if err := t.Reader.Get(ctx, client.ObjectKeyFromObject(sent), stored); client.IgnoreNotFound(err) != nil {
		return err
	}
	expires, err := time.Parse(time.RFC3339, string(stored.Data["expiration"]))
	if string(stored.Data["usage-bootstrap-authentication"]) != "true" || !bytes.Equal(stored.Data["token-secret"], sent.Data["token-secret"]) ||
		err == nil && !time.Now().Before(expires) {
		return errors.New("the bootstrap token is unknown or has expired")
	}
	return nil
}

// machineLabels are those that the kubelet, the cloud node manager and the disk driver work out for themselves.
func (e *Emulator) machineLabels(name string, size *catalog.Size, zone string) map[string]string {
	labels := map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: size.Arch,
		corev1.LabelInstanceTypeStable: size.Name, corev1.LabelTopologyRegion: e.catalog.Region, corev1.LabelTopologyZone: zone, aks.LabelDiskZone: zone}
	if zone == aks.NoZone {
		labels[aks.LabelDiskZone] = ""
	}
	return labels
}

func capacityType(priority string) string {
	if priority == "Spot" {
		return karpv1.CapacityTypeSpot
	}
	return karpv1.CapacityTypeOnDemand
}
