package azure

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	configv1 "github.com/Azure/agentbaker/aks-node-controller/pkg/gen/aksnodeconfig/v1"
	"github.com/Azure/agentbaker/aks-node-controller/pkg/nodeconfigutils"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/joiner-aks/joiner/engine/apis/aks"
)

// Both are cached in the images, so that a node downloads neither.
const (
	pauseImage      = "oss/v2/kubernetes/pause:3.10.2"
	azureCNIVersion = "v1.6.21"
)

// customData configures aks-node-controller, the program in the image that makes a VM a node.
func (l *launch) customData() (string, error) {
	kubelet, err := l.kubelet()
	if err != nil {
		return "", err
	}
	subnet, encode := l.subnetOf(l.spec), base64.StdEncoding.EncodeToString
	nvidia := l.size.Labels()[aks.LabelGPUManufacturer] == "nvidia" && l.spec.InstallsGPUDriver()
	config := &configv1.Configuration{
		Version: "v1", KubernetesVersion: l.Class.Status.KubernetesVersion, VmSize: l.size.Name, LinuxAdminUsername: l.adminUser,
		KubernetesCaCert: encode(l.credentials.ca), NeedsCgroupv2: new(true), DisableCustomData: true,
		ApiServerConfig:     &configv1.ApiServerConfig{ApiServerName: l.apiServer},
		BootstrappingConfig: &configv1.BootstrappingConfig{TlsBootstrappingToken: &l.credentials.token},
		AuthConfig: &configv1.AuthConfig{SubscriptionId: l.subscription, TenantId: l.tenant, AssignedIdentityId: l.kubeletClientID,
			UseManagedIdentityExtension: true, ServicePrincipalId: "msi", ServicePrincipalSecret: encode([]byte("msi"))},
		ClusterConfig: &configv1.ClusterConfig{
			ResourceGroup: l.nodeGroup, Location: l.region, VmType: configv1.VmType_VM_TYPE_STANDARD, UseInstanceMetadata: true,
			LoadBalancerConfig: &configv1.LoadBalancerConfig{LoadBalancerSku: configv1.LoadBalancerSku_LOAD_BALANCER_SKU_STANDARD, MaxLoadBalancerRuleCount: new(int32(250))},
			ClusterNetworkConfig: &configv1.ClusterNetworkConfig{
				VnetName: subnet.Parent.Name, VnetResourceGroup: subnet.ResourceGroupName, Subnet: subnet.Name, CoreDnsServiceIp: l.dnsServiceIP,
				// The route table must be named, though only kubenet has one.
				SecurityGroupName: l.securityGroup.Name, RouteTable: strings.TrimSuffix(l.securityGroup.Name, "-nsg") + "-routetable",
			},
		},
		NetworkConfig:           l.network(),
		KubeBinaryConfig:        &configv1.KubeBinaryConfig{PodInfraContainerImageUrl: l.environment.registry + "/" + pauseImage},
		KubeletConfig:           kubelet,
		GpuConfig:               &configv1.GpuConfig{EnableNvidia: &nvidia, ConfigGpuDriver: nvidia},
		EnableArtifactStreaming: l.spec.StreamsArtifacts(),
		CustomLinuxOsConfig:     linuxConfig(l.spec.LinuxOSConfig),
	}
	if l.localDNS() {
		config.LocalDnsProfile = &configv1.LocalDnsProfile{EnableLocalDns: true,
			VnetDnsOverrides: dnsZones(l.spec.LocalDNS.VnetDNSOverrides), KubeDnsOverrides: dnsZones(l.spec.LocalDNS.KubeDNSOverrides)}
	}
	if p := l.proxy; p != nil {
		config.HttpProxyConfig = &configv1.HttpProxyConfig{HttpProxy: val(p.HTTPProxy), HttpsProxy: val(p.HTTPSProxy), NoProxyEntries: vals(p.NoProxy), ProxyTrustedCa: val(p.TrustedCa)}
	}
	for _, pem := range l.trustedCAs {
		config.CustomCaCerts = append(config.CustomCaCerts, encode(pem))
	}
	if err := nodeconfigutils.Validate(config); err != nil {
		return "", err
	}
	return nodeconfigutils.CustomData(config)
}

// network has the image set up a plugin only for plain Azure CNI. In every other mode a DaemonSet does.
func (l *launch) network() *configv1.NetworkConfig {
	config := &configv1.NetworkConfig{NetworkPlugin: configv1.NetworkPlugin_NETWORK_PLUGIN_NONE,
		NetworkPolicy: configv1.NetworkPolicy(configv1.NetworkPolicy_value["NETWORK_POLICY_"+strings.ToUpper(cmp.Or(l.networkPolicy, "none"))])}
	if l.nodeSubnet() && !l.cilium() {
		config.NetworkPlugin = configv1.NetworkPlugin_NETWORK_PLUGIN_AZURE
		config.VnetCniPluginsUrl = fmt.Sprintf("%s/azure-cni/%s/binaries/azure-vnet-cni-linux-%s-%[2]s.tgz", l.environment.packages, azureCNIVersion, l.size.Arch)
	}
	return config
}

func (l *launch) localDNS() bool {
	return l.spec.LocalDNSMode() != aks.LocalDNSDisabled && l.size.HoldsLocalDNS()
}

func dnsZones(zones []aks.DNSZone) map[string]*configv1.LocalDnsOverrides {
	seconds := func(text string) *int32 {
		d, _ := time.ParseDuration(text) // the class is valid
		return new(int32(d / time.Second))
	}
	overrides := map[string]*configv1.LocalDnsOverrides{}
	for _, z := range zones {
		overrides[z.Zone] = &configv1.LocalDnsOverrides{
			QueryLogging: z.QueryLogging, Protocol: z.Protocol, ForwardDestination: z.ForwardDestination, ForwardPolicy: z.ForwardPolicy, MaxConcurrent: &z.MaxConcurrent,
			CacheDurationInSeconds: seconds(z.CacheDuration), ServeStaleDurationInSeconds: seconds(z.ServeStaleDuration), ServeStale: z.ServeStale,
		}
	}
	return overrides
}

func linuxConfig(os *aks.LinuxOSConfig) *configv1.CustomLinuxOsConfig {
	if os == nil {
		return nil
	}
	config := &configv1.CustomLinuxOsConfig{TransparentHugepageSupport: os.TransparentHugePageEnabled, TransparentDefrag: os.TransparentHugePageDefrag}
	if swap, err := resource.ParseQuantity(os.SwapFileSize); err == nil {
		config.EnableSwapConfig, config.SwapFileSize = true, int32((swap.Value()+1<<20-1)>>20)
	}
	s := os.Sysctls
	if s == nil {
		return config
	}
	config.SysctlConfig = &configv1.SysctlConfig{
		FsAioMaxNr: s.FsAioMaxNr, FsInotifyMaxUserWatches: s.FsInotifyMaxUserWatches, FsNrOpen: s.FsNrOpen, KernelThreadsMax: s.KernelThreadsMax,
		NetCoreNetdevMaxBacklog: s.NetCoreNetdevMaxBacklog, NetCoreOptmemMax: s.NetCoreOptmemMax, NetCoreSomaxconn: s.NetCoreSomaxconn,
		NetCoreRmemDefault: s.NetCoreRmemDefault, NetCoreRmemMax: s.NetCoreRmemMax, NetCoreWmemDefault: s.NetCoreWmemDefault, NetCoreWmemMax: s.NetCoreWmemMax,
		NetIpv4IpLocalPortRange: s.NetIPv4IPLocalPortRange, NetIpv4NeighDefaultGcThresh1: s.NetIPv4NeighDefaultGcThresh1,
		NetIpv4NeighDefaultGcThresh2: s.NetIPv4NeighDefaultGcThresh2, NetIpv4NeighDefaultGcThresh3: s.NetIPv4NeighDefaultGcThresh3,
		NetIpv4TcpFinTimeout: s.NetIPv4TCPFinTimeout, NetIpv4TcpkeepaliveIntvl: s.NetIPv4TCPKeepaliveIntvl, NetIpv4TcpKeepaliveProbes: s.NetIPv4TCPKeepaliveProbes,
		NetIpv4TcpKeepaliveTime: s.NetIPv4TCPKeepaliveTime, NetIpv4TcpMaxSynBacklog: s.NetIPv4TCPMaxSynBacklog,
		NetIpv4TcpMaxTwBuckets: s.NetIPv4TCPMaxTwBuckets, NetIpv4TcpTwReuse: s.NetIPv4TCPTwReuse,
		NetNetfilterNfConntrackBuckets: s.NetNetfilterNfConntrackBuckets, NetNetfilterNfConntrackMax: s.NetNetfilterNfConntrackMax,
		VmMaxMapCount: s.VMMaxMapCount, VmSwappiness: s.VMSwappiness, VmVfsCachePressure: s.VMVfsCachePressure,
	}
	if s.FsFileMax != nil {
		config.SysctlConfig.FsFileMax = new(int64(*s.FsFileMax))
	}
	return config
}
