package aks

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Values of the fields of a Spec.
const (
	Ubuntu     = "Ubuntu"
	Ubuntu2204 = "Ubuntu2204"
	Ubuntu2404 = "Ubuntu2404"
	AzureLinux = "AzureLinux"

	FIPS = "FIPS"

	LocalDNSPreferred = "Preferred"
	LocalDNSRequired  = "Required"
	LocalDNSDisabled  = "Disabled"
)

// Spec is what the user asks for. Every field is optional.
type Spec struct {
	// +kubebuilder:validation:Enum=Ubuntu;Ubuntu2204;Ubuntu2404;AzureLinux
	// +kubebuilder:default=Ubuntu
	ImageFamily string `json:"imageFamily,omitempty"`
	// +kubebuilder:validation:Enum=FIPS;Disabled
	FIPSMode string `json:"fipsMode,omitempty"`
	// OSDiskSizeGB is in GiB. The disk is ephemeral where the size has room for it.
	// +kubebuilder:validation:Minimum=30
	// +kubebuilder:validation:Maximum=2048
	// +kubebuilder:default=128
	OSDiskSizeGB int32 `json:"osDiskSizeGB,omitempty"`
	// MaxPods defaults to that of the cluster's network mode.
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=250
	MaxPods int32 `json:"maxPods,omitempty"`
	// VNETSubnetID is the resource ID of a subnet in the cluster's virtual network.
	VNETSubnetID string `json:"vnetSubnetID,omitempty"`
	// Tags go on VMs and network interfaces. A change is patched in place, and replaces no node.
	Tags              map[string]string  `json:"tags,omitempty"`
	Kubelet           *Kubelet           `json:"kubelet,omitempty"`
	Security          *Security          `json:"security,omitempty"`
	GPU               *GPU               `json:"gpu,omitempty"`
	ArtifactStreaming *ArtifactStreaming `json:"artifactStreaming,omitempty"`
	LinuxOSConfig     *LinuxOSConfig     `json:"linuxOSConfig,omitempty"`
	LocalDNS          *LocalDNS          `json:"localDNS,omitempty"`
}

// Kubelet holds the kubelet settings of the same names.
type Kubelet struct {
	// +kubebuilder:validation:Enum=none;static
	// +kubebuilder:default=none
	CPUManagerPolicy string `json:"cpuManagerPolicy,omitempty"`
	// +kubebuilder:default=true
	CPUCFSQuota *bool `json:"cpuCFSQuota,omitempty"`
	// +kubebuilder:default="100ms"
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(us|ms|s))+$|^0s$`
	// +kubebuilder:validation:Type=string
	CPUCFSQuotaPeriod *metav1.Duration `json:"cpuCFSQuotaPeriod,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	ImageGCHighThresholdPercent *int32 `json:"imageGCHighThresholdPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	ImageGCLowThresholdPercent *int32 `json:"imageGCLowThresholdPercent,omitempty"`
	// +kubebuilder:validation:Enum=none;best-effort;restricted;single-numa-node
	// +kubebuilder:default=none
	TopologyManagerPolicy string   `json:"topologyManagerPolicy,omitempty"`
	AllowedUnsafeSysctls  []string `json:"allowedUnsafeSysctls,omitempty"`
	// +kubebuilder:default="50Mi"
	ContainerLogMaxSize string `json:"containerLogMaxSize,omitempty"`
	// +kubebuilder:validation:Minimum=2
	// +kubebuilder:default=5
	ContainerLogMaxFiles int32  `json:"containerLogMaxFiles,omitempty"`
	PodPidsLimit         *int64 `json:"podPidsLimit,omitempty"`
	FailSwapOn           *bool  `json:"failSwapOn,omitempty"`
}

// Security hardens the VM.
type Security struct {
	EncryptionAtHost bool           `json:"encryptionAtHost,omitempty"`
	TrustedLaunch    *TrustedLaunch `json:"trustedLaunch,omitempty"`
}

// TrustedLaunch is on when either of its parts is.
type TrustedLaunch struct {
	VTPM       bool `json:"vtpm,omitempty"`
	SecureBoot bool `json:"secureBoot,omitempty"`
}

// GPU says whether NVIDIA's driver is installed at boot.
type GPU struct {
	// +kubebuilder:validation:Enum=Driver;None
	// +kubebuilder:default=Driver
	Mode string `json:"mode,omitempty"`
}

// ArtifactStreaming starts containers before their images are whole.
type ArtifactStreaming struct {
	Enabled bool `json:"enabled,omitempty"`
}

// LocalDNS runs a DNS cache on each node.
type LocalDNS struct {
	// Mode Required rules out sizes under 4 vCPUs. Preferred leaves the cache off on those.
	// +kubebuilder:validation:Enum=Preferred;Required;Disabled
	Mode string `json:"mode,omitempty"`
	// VnetDNSOverrides apply to the node and to pods with dnsPolicy Default.
	VnetDNSOverrides []DNSZone `json:"vnetDNSOverrides,omitempty"`
	// KubeDNSOverrides apply to pods with dnsPolicy ClusterFirst.
	KubeDNSOverrides []DNSZone `json:"kubeDNSOverrides,omitempty"`
}

// DNSZone is how LocalDNS serves one zone. Each list needs the zones "." and "cluster.local".
type DNSZone struct {
	Zone string `json:"zone"`
	// +kubebuilder:validation:Enum=Error;Log
	QueryLogging string `json:"queryLogging"`
	// +kubebuilder:validation:Enum=PreferUDP;ForceTCP
	Protocol string `json:"protocol"`
	// +kubebuilder:validation:Enum=ClusterCoreDNS;VnetDNS
	ForwardDestination string `json:"forwardDestination"`
	// +kubebuilder:validation:Enum=Sequential;RoundRobin;Random
	ForwardPolicy string `json:"forwardPolicy"`
	// +kubebuilder:validation:Minimum=0
	MaxConcurrent int32 `json:"maxConcurrent"`
	// +kubebuilder:validation:Pattern=`^([0-9]+(s|m|h))+$`
	CacheDuration string `json:"cacheDuration"`
	// +kubebuilder:validation:Pattern=`^([0-9]+(s|m|h))+$`
	ServeStaleDuration string `json:"serveStaleDuration"`
	// +kubebuilder:validation:Enum=Verify;Immediate;Disable
	ServeStale string `json:"serveStale"`
}

// Defaulted returns a copy as the API server would store it, so that a class
// from a file equals the same class from a cluster.
func (s *Spec) Defaulted() *Spec {
	d := s.DeepCopy()
	d.ImageFamily, d.OSDiskSizeGB = cmp.Or(d.ImageFamily, Ubuntu), cmp.Or(d.OSDiskSizeGB, 128)
	if k := d.Kubelet; k != nil {
		k.CPUManagerPolicy, k.TopologyManagerPolicy = cmp.Or(k.CPUManagerPolicy, "none"), cmp.Or(k.TopologyManagerPolicy, "none")
		k.CPUCFSQuota = cmp.Or(k.CPUCFSQuota, new(true))
		k.CPUCFSQuotaPeriod = cmp.Or(k.CPUCFSQuotaPeriod, &metav1.Duration{Duration: DefaultCFSQuotaPeriod})
		k.ContainerLogMaxSize, k.ContainerLogMaxFiles = cmp.Or(k.ContainerLogMaxSize, "50Mi"), cmp.Or(k.ContainerLogMaxFiles, 5)
	}
	if d.GPU != nil {
		d.GPU.Mode = cmp.Or(d.GPU.Mode, "Driver")
	}
	return d
}

// EncryptsAtHost reports whether encryption at host is on.
func (s *Spec) EncryptsAtHost() bool { return s.Security != nil && s.Security.EncryptionAtHost }

// TrustsLaunch reports whether Trusted Launch is on.
func (s *Spec) TrustsLaunch() bool {
	return s.Security != nil && s.Security.TrustedLaunch != nil && *s.Security.TrustedLaunch != TrustedLaunch{}
}

// InstallsGPUDriver reports whether a node with a GPU installs its driver.
func (s *Spec) InstallsGPUDriver() bool { return s.GPU == nil || s.GPU.Mode != "None" }

// StreamsArtifacts reports whether artifact streaming is on.
func (s *Spec) StreamsArtifacts() bool {
	return s.ArtifactStreaming != nil && s.ArtifactStreaming.Enabled
}

// LocalDNSMode returns the mode, which is Disabled unless it is set.
func (s *Spec) LocalDNSMode() string {
	if s.LocalDNS == nil {
		return LocalDNSDisabled
	}
	return cmp.Or(s.LocalDNS.Mode, LocalDNSDisabled)
}
