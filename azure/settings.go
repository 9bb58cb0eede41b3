package azure

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	acs "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"golang.org/x/crypto/ssh"

	"github.com/joiner-aks/joiner/engine/apis/aks"
)

const subnetType = "Microsoft.Network/virtualNetworks/subnets"

// settings is what a node must be told about its cluster. It never changes once it is discovered.
type settings struct {
	tenant, clusterTag, apiServer, dnsServiceIP          string
	networkPlugin, networkMode, dataplane, networkPolicy string
	subnetID, vnetGUID, securityGroupID                  string
	kubeletIdentityID, kubeletClientID                   string
	adminUser, sshKey, diskEncryptionSetID               string
	// kubernetesVersion is only ever an override: the API server's is read for each class.
	kubernetesVersion string

	subnet, securityGroup *arm.ResourceID
	proxy                 *acs.ManagedClusterHTTPProxyConfig
	trustedCAs            [][]byte
}

func (s *settings) byName() map[string]*string {
	return map[string]*string{
		"tenant": &s.tenant, "cluster-tag": &s.clusterTag, "api-server": &s.apiServer, "dns-service-ip": &s.dnsServiceIP,
		"network-plugin": &s.networkPlugin, "network-plugin-mode": &s.networkMode, "network-dataplane": &s.dataplane, "network-policy": &s.networkPolicy,
		"subnet": &s.subnetID, "vnet-guid": &s.vnetGUID, "security-group": &s.securityGroupID,
		"kubelet-identity": &s.kubeletIdentityID, "kubelet-client-id": &s.kubeletClientID,
		"admin-user": &s.adminUser, "ssh-public-key": &s.sshKey, "disk-encryption-set": &s.diskEncryptionSetID,
		"kubernetes-version": &s.kubernetesVersion,
	}
}

func (s *settings) overlay() bool { return s.networkPlugin == "azure" && s.networkMode == "overlay" }
func (s *settings) cilium() bool  { return s.dataplane == "cilium" }

// nodeSubnet reports whether pods take their addresses from the node's NIC.
func (s *settings) nodeSubnet() bool { return s.networkPlugin == "azure" && !s.overlay() }

func (s *settings) maxPods() int32 {
	if s.nodeSubnet() {
		return 30
	}
	return 250
}

// settingsOf takes what the managed cluster says outright, and then the user's overrides.
func (c *Clients) settingsOf(m *acs.ManagedClusterProperties) *settings {
	network, kubelet, linux := val(m.NetworkProfile), val(m.IdentityProfile["kubeletidentity"]), val(m.LinuxProfile)
	s := &settings{
		tenant: c.Tenant, clusterTag: c.id.Name, apiServer: cmp.Or(val(m.PrivateFQDN), val(m.Fqdn)), dnsServiceIP: val(network.DNSServiceIP),
		networkPlugin: string(val(network.NetworkPlugin)), networkMode: string(val(network.NetworkPluginMode)),
		dataplane: string(val(network.NetworkDataplane)), networkPolicy: string(val(network.NetworkPolicy)),
		kubeletIdentityID: val(kubelet.ResourceID), kubeletClientID: val(kubelet.ClientID),
		adminUser: cmp.Or(val(linux.AdminUsername), "azureuser"), diskEncryptionSetID: val(m.DiskEncryptionSetID),
		trustedCAs: val(m.SecurityProfile).CustomCATrustCertificates,
	}
	if proxy := m.HTTPProxyConfig; proxy != nil && (proxy.Enabled == nil || *proxy.Enabled) {
		s.proxy = proxy
	}
	if keys := val(linux.SSH).PublicKeys; len(keys) > 0 {
		s.sshKey = strings.TrimSpace(val(keys[0].KeyData))
	}
	for _, pool := range m.AgentPoolProfiles {
		if val(pool.Mode) == acs.AgentPoolModeSystem {
			s.subnetID = cmp.Or(s.subnetID, val(pool.VnetSubnetID))
		}
	}
	fields := s.byName()
	for name, value := range c.opts.Set {
		*fields[name] = value
	}
	return s
}

var (
	managedVNet          = regexp.MustCompile(`^aks-vnet-\d{8}$`)
	managedSecurityGroup = regexp.MustCompile(`^aks-agentpool-\d{8}-nsg$`)
)

// complete looks up what s still lacks. Its errors are Findings. old is the previous result, or nil.
func (c *Clients) complete(ctx context.Context, s, old *settings) (err error) {
	override := func(name string) string { return "Pass --azure-set " + name + "=VALUE" }
	if s.subnetID == "" {
		vnets, err := collect(ctx, c.vnets.NewListPager(c.nodeGroup, nil), func(p armnetwork.VirtualNetworksClientListResponse) []*armnetwork.VirtualNetwork { return p.Value })
		if err != nil {
			return c.unreadable(checkNetwork, classify("list the virtual networks of "+c.nodeGroup, err), roleNetwork, c.nodeGroupID())
		}
		for _, v := range vnets {
			if managedVNet.MatchString(val(v.Name)) {
				s.subnetID = val(v.ID) + "/subnets/aks-subnet"
			}
		}
	}
	if s.securityGroupID == "" {
		groups, err := collect(ctx, c.securityGroups.NewListPager(c.nodeGroup, nil), func(p armnetwork.SecurityGroupsClientListResponse) []*armnetwork.SecurityGroup { return p.Value })
		if err != nil {
			return c.unreadable(checkNetwork, classify("list the security groups of "+c.nodeGroup, err), roleNetwork, c.nodeGroupID())
		}
		for _, g := range groups {
			if managedSecurityGroup.MatchString(val(g.Name)) {
				s.securityGroupID = val(g.ID)
			}
		}
	}
	if s.subnet, err = parseID(s.subnetID, subnetType); err != nil {
		return fail(checkNetwork, "cannot find the cluster's subnet: "+err.Error(), override("subnet"))
	}
	if s.securityGroup, err = parseID(s.securityGroupID, "Microsoft.Network/networkSecurityGroups"); err != nil {
		return fail(checkNetwork, "cannot find the cluster's security group: "+err.Error(), override("security-group"))
	}
	if vnet := s.subnet.Parent; s.vnetGUID == "" && s.overlay() {
		got, err := c.vnets.Get(ctx, vnet.ResourceGroupName, vnet.Name, nil)
		if err != nil {
			return c.unreadable(checkNetwork, classify("read the virtual network "+vnet.Name, err), roleNetwork, vnet.String())
		}
		s.vnetGUID = val(val(got.Properties).ResourceGUID)
	}
	for _, name := range []string{"tenant", "api-server", "dns-service-ip"} {
		if *s.byName()[name] == "" {
			return fail(checkCluster, "cannot discover the setting "+name, override(name))
		}
	}
	if s.sshKey = cmp.Or(s.sshKey, val(old).sshKey); s.sshKey == "" {
		s.sshKey, err = unusableSSHKey()
	}
	return err
}

// unusableSSHKey satisfies Azure, which wants a key, for a cluster that has none. Nobody holds its private half.
func unusableSSHKey() (string, error) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", fmt.Errorf("cannot make an SSH key: %w", err)
	}
	public, err := ssh.NewPublicKey(&private.PublicKey)
	if err != nil {
		return "", fmt.Errorf("cannot make an SSH key: %w", err)
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))), nil
}

func (c *Clients) nodeGroupID() string {
	return "/subscriptions/" + c.Subscription() + "/resourceGroups/" + c.nodeGroup
}

const aksLabel = "kubernetes.azure.com/"

// labels are those that AKS's own DaemonSets and controllers look for on every node.
func (s *settings) labels(nodeGroup string) map[string]string {
	labels := map[string]string{aksLabel + "role": "agent", aks.LabelCluster: clusterLabel(nodeGroup), aks.LabelKubeletIdentity: s.kubeletClientID}
	if s.overlay() {
		labels[aksLabel+"azure-cni-overlay"], labels[aksLabel+"podnetwork-type"] = "true", "overlay"
		labels[aksLabel+"nodenetwork-vnetguid"], labels[aksLabel+"network-stateless-cni"] = s.vnetGUID, "true"
	}
	if s.cilium() {
		labels[aks.LabelDataplane] = "cilium"
	}
	return labels
}

// clusterLabel makes a label value of a resource group's name, as AKS does.
func clusterLabel(nodeGroup string) string {
	value := strings.NewReplacer("(", "-", ")", "-").Replace(nodeGroup)
	if value = value[:min(len(value), 63)]; strings.TrimRight(value, "-_.") != value {
		value = value[:min(len(value), 62)] + "z"
	}
	return value
}
