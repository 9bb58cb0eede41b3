package catalog

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
)

// Size is one VM size. It must not change once it is in a Catalog.
type Size struct {
	Name        string
	QuotaFamily string
	VCPUs       int
	MemoryGiB   float64
	GPUs        int
	// Arch is amd64 or arm64.
	Arch                                               string
	PremiumIO, AcceleratedNetworking, EncryptionAtHost bool
	MaxDataDisks                                       int
	// Zones holds ARM zones such as 1. Every size can also be launched without a zone.
	Zones []string
	// OnDemand and Spot are 0 where the size is not offered so, or its price is unknown.
	OnDemand, Spot apis.Price
	// Retiring is true once Azure has announced the end of the size.
	Retiring bool
	// EphemeralOSBytes is the largest ephemeral OS disk, or 0.
	EphemeralOSBytes int64
	// NoTrustedLaunch is true where Azure says that the size cannot have it.
	NoTrustedLaunch bool

	once   sync.Once
	labels map[string]string
}

// Price returns the price for a capacity type, or 0.
func (s *Size) Price(capacityType string) apis.Price {
	switch capacityType {
	case karpv1.CapacityTypeSpot:
		return s.Spot
	case karpv1.CapacityTypeOnDemand:
		return s.OnDemand
	}
	return 0
}

// Name is what the name of a size says about it.
type Name struct {
	// Family is one letter, Series is like Dpls_v6, and Version is 1 when the name has none.
	Family, Series, Version string
	// Accelerator is a GPU model such as A100, if the name has one.
	Accelerator string
	// Constrained is true of sizes such as E8-2s_v5, which hide some of their cores.
	Constrained bool
}

var (
	sizeName    = regexp.MustCompile(`^Standard_([A-Z]+)\d+(-\d+)?([a-z]*)((?:_[A-Za-z0-9]+)*)$`)
	version     = regexp.MustCompile(`^v\d+$`)
	accelerator = regexp.MustCompile(`^[A-Z]+\d+[A-Z]*$`)
)

// ParseName reads a name such as Standard_NC24ads_A100_v4. It fails for another cloud's.
func ParseName(name string) (n Name, ok bool) {
	m := sizeName.FindStringSubmatch(name)
	if m == nil {
		return n, false
	}
	n = Name{Family: m[1][:1], Series: m[1] + m[3], Version: "1", Constrained: m[2] != ""}
	suffix := ""
	for token := range strings.SplitSeq(m[4], "_") {
		if version.MatchString(token) {
			n.Version, suffix = token[1:], "_"+token
		} else if accelerator.MatchString(token) {
			n.Accelerator = token
		}
	}
	n.Series += suffix
	return n, true
}

// Labels returns the labels that follow from the size alone. The caller must not change them.
func (s *Size) Labels() map[string]string {
	s.once.Do(func() {
		cpu, memory := strconv.Itoa(s.VCPUs), strconv.Itoa(int(s.MemoryGiB*1024))
		s.labels = map[string]string{
			corev1.LabelInstanceTypeStable: s.Name, corev1.LabelArchStable: s.Arch, aks.LabelSKUName: s.Name,
			aks.LabelSKUCPU: cpu, aks.LabelAKSCPU: cpu, aks.LabelSKUMemory: memory, aks.LabelAKSMemory: memory,
			aks.LabelGPUCount: strconv.Itoa(s.GPUs), aks.LabelPremiumStorage: strconv.FormatBool(s.PremiumIO),
			aks.LabelAcceleratedNetworking: strconv.FormatBool(s.AcceleratedNetworking),
		}
		name, ok := ParseName(s.Name)
		if ok {
			s.labels[aks.LabelSKUFamily], s.labels[aks.LabelSKUSeries], s.labels[aks.LabelSKUVersion] = name.Family, name.Series, name.Version
		}
		if s.EphemeralOSBytes > 0 {
			s.labels[aks.LabelEphemeralOSMaxSize] = strconv.FormatInt(s.EphemeralOSBytes/1e9, 10)
		}
		if s.GPUs > 0 {
			s.labels[aks.LabelGPUManufacturer] = "nvidia"
			if a := name.Accelerator; a == "V620" || a == "V710" || strings.HasPrefix(a, "MI") || name.Series == "NVas_v4" {
				s.labels[aks.LabelGPUManufacturer] = "amd"
			}
			if name.Accelerator != "" {
				s.labels[aks.LabelGPUName] = name.Accelerator
			}
		}
	})
	return s.labels
}

// Burstable reports whether the size runs on CPU credits.
func (s *Size) Burstable() bool { return s.Labels()[aks.LabelSKUFamily] == "B" }

// HoldsLocalDNS reports whether the size has the CPUs that AKS asks of a node with LocalDNS.
func (s *Size) HoldsLocalDNS() bool { return s.VCPUs >= 4 }

// azureLinuxGPUs are the models that Azure Linux has drivers for. The V100 is known by its series.
var azureLinuxGPUs = []string{"T4", "A10", "A100", "H100", "H200", "NCs_v3", "NDs_v2", "NDrs_v2", "NDasr_v4"}

// Unfit says why nodes of a class cannot have this size, or is empty. class may be nil.
func (s *Size) Unfit(class *aks.AKSNodeClass) string {
	if class == nil {
		return ""
	}
	spec := &class.Spec
	switch {
	case spec.EncryptsAtHost() && !s.EncryptionAtHost:
		return "lacks encryption at host"
	case spec.TrustsLaunch() && (s.NoTrustedLaunch || s.Arch == "arm64"):
		return "lacks Trusted Launch"
	case spec.LocalDNSMode() == aks.LocalDNSRequired && !s.HoldsLocalDNS():
		return "has under 4 vCPUs, which LocalDNS needs"
	case spec.StreamsArtifacts() && s.Arch == "arm64":
		return "is arm64, which cannot stream artifacts"
	case s.GPUs == 0 || !spec.InstallsGPUDriver():
		return ""
	}
	switch labels := s.Labels(); {
	case labels[aks.LabelGPUManufacturer] == "amd":
		return "has an AMD GPU, which needs gpu.mode None"
	case spec.ImageFamily == aks.AzureLinux && !slices.Contains(azureLinuxGPUs, cmp.Or(labels[aks.LabelGPUName], labels[aks.LabelSKUSeries])):
		return "has a GPU that Azure Linux has no driver for"
	}
	return ""
}
