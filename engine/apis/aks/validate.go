package aks

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// joiner's own settings of a class are annotations, because a cluster's own CRD would prune new fields.
const (
	// ImageVersionAnnotation pins the image to a version such as 202512.06.0.
	ImageVersionAnnotation = "joiner.sh/image-version"
	// ImageMinAgeAnnotation passes over images younger than a duration such as 72h or 7d.
	ImageMinAgeAnnotation = "joiner.sh/image-min-age"
)

// The kubelet's settings where a class gives none.
const (
	DefaultCFSQuotaPeriod = 100 * time.Millisecond
	DefaultImageGCHigh    = 85
	DefaultImageGCLow     = 80
)

// maxTags is Azure's 50, less the four that joiner sets.
const maxTags = 46

var (
	imageVersion = regexp.MustCompile(`^\d+\.\d+\.\d+$`)
	subnetID     = regexp.MustCompile(`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Network/virtualNetworks/[^/]+/subnets/[^/]+$`)
	unsafeSysctl = regexp.MustCompile(`^(kernel\.(shm|msg|sem)|fs\.mqueue\.|net\.)[a-z0-9_.-]*\*?$`)
	portRange    = regexp.MustCompile(`^\d+ \d+$`)
)

// ImageMinAge returns the annotation's duration, or 0. It fails only for a class that Validate refuses.
func (c *AKSNodeClass) ImageMinAge() (time.Duration, error) {
	text := cmp.Or(c.Annotations[ImageMinAgeAnnotation], "0")
	if days, ok := strings.CutSuffix(text, "d"); ok {
		n, err := strconv.ParseUint(days, 10, 16)
		return time.Duration(n) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}

// Validate names every fault of a class. The ranges of sysctls are left to the CRD.
func (c *AKSNodeClass) Validate() error {
	var f faults
	annotations, path, s := field.NewPath("metadata", "annotations"), field.NewPath("spec"), c.Spec.Defaulted()
	pin := c.Annotations[ImageVersionAnnotation]
	f.check(pin == "" || imageVersion.MatchString(pin), annotations.Key(ImageVersionAnnotation), pin, "must be a version such as 202512.06.0")
	age, err := c.ImageMinAge()
	f.check(err == nil && age >= 0, annotations.Key(ImageMinAgeAnnotation), c.Annotations[ImageMinAgeAnnotation], "must be a duration such as 72h or 7d")

	f.oneOf(path.Child("imageFamily"), s.ImageFamily, Ubuntu, Ubuntu2204, Ubuntu2404, AzureLinux)
	f.oneOf(path.Child("fipsMode"), cmp.Or(s.FIPSMode, "Disabled"), FIPS, "Disabled")
	f.within(path.Child("osDiskSizeGB"), s.OSDiskSizeGB, 30, 2048)
	f.within(path.Child("maxPods"), cmp.Or(s.MaxPods, 250), 10, 250)
	f.check(s.VNETSubnetID == "" || subnetID.MatchString(s.VNETSubnetID), path.Child("vnetSubnetID"), s.VNETSubnetID, "must be the full resource ID of a subnet")
	f.check(len(s.Tags) <= maxTags, path.Child("tags"), len(s.Tags), "must be at most "+strconv.Itoa(maxTags)+" tags")
	for _, key := range slices.Sorted(maps.Keys(s.Tags)) {
		f.check(key != "" && len(key) <= 512 && !strings.ContainsAny(key, `<>%&?\`), path.Child("tags"), key, `a key has 1 to 512 characters, and none of < > % & ? \`)
		f.check(len(s.Tags[key]) <= 256, path.Child("tags").Key(key), len(s.Tags[key]), "a value has at most 256 characters")
	}
	if s.GPU != nil {
		f.oneOf(path.Child("gpu", "mode"), s.GPU.Mode, "Driver", "None")
	}
	if s.Kubelet != nil {
		f.kubelet(path.Child("kubelet"), s.Kubelet)
	}
	if s.LinuxOSConfig != nil {
		f.linux(path.Child("linuxOSConfig"), s)
	}
	f.oneOf(path.Child("localDNS", "mode"), s.LocalDNSMode(), LocalDNSPreferred, LocalDNSRequired, LocalDNSDisabled)
	if s.LocalDNSMode() != LocalDNSDisabled {
		f.zones(path.Child("localDNS", "vnetDNSOverrides"), s.LocalDNS.VnetDNSOverrides)
		f.zones(path.Child("localDNS", "kubeDNSOverrides"), s.LocalDNS.KubeDNSOverrides)
	}
	return f.list.ToAggregate()
}

// +kubebuilder:object:generate=false
type faults struct{ list field.ErrorList }

func (f *faults) check(ok bool, path *field.Path, value any, rule string) {
	if !ok {
		f.list = append(f.list, field.Invalid(path, value, rule))
	}
}

func (f *faults) oneOf(path *field.Path, value string, allowed ...string) {
	if !slices.Contains(allowed, value) {
		f.list = append(f.list, field.NotSupported(path, value, allowed))
	}
}

func (f *faults) within(path *field.Path, value int32, low, high int) {
	f.check(int(value) >= low && int(value) <= high, path, value, validation.InclusiveRangeError(low, high))
}

func (f *faults) quantity(path *field.Path, text string) {
	q, err := resource.ParseQuantity(text)
	f.check(err == nil && q.Sign() > 0, path, text, "must be a quantity such as 512Mi")
}

// kubelet also keeps whitespace out of the flags, which the node expands unquoted.
func (f *faults) kubelet(path *field.Path, k *Kubelet) {
	f.oneOf(path.Child("cpuManagerPolicy"), k.CPUManagerPolicy, "none", "static")
	f.oneOf(path.Child("topologyManagerPolicy"), k.TopologyManagerPolicy, "none", "best-effort", "restricted", "single-numa-node")
	period := k.CPUCFSQuotaPeriod.Duration
	f.check(period == 0 || period >= time.Millisecond && period <= time.Second, path.Child("cpuCFSQuotaPeriod"), period.String(), "must be between 1ms and 1s")
	high, low := *cmp.Or(k.ImageGCHighThresholdPercent, new(int32(DefaultImageGCHigh))), *cmp.Or(k.ImageGCLowThresholdPercent, new(int32(DefaultImageGCLow)))
	f.within(path.Child("imageGCHighThresholdPercent"), high, 0, 100)
	f.within(path.Child("imageGCLowThresholdPercent"), low, 0, 100)
	f.check(low < high, path.Child("imageGCLowThresholdPercent"), low, "must be below imageGCHighThresholdPercent, which is "+strconv.Itoa(int(high)))
	for i, name := range k.AllowedUnsafeSysctls {
		f.check(unsafeSysctl.MatchString(name), path.Child("allowedUnsafeSysctls").Index(i), name, "must be within kernel.shm*, kernel.msg*, kernel.sem, fs.mqueue.* or net.*")
	}
	f.quantity(path.Child("containerLogMaxSize"), k.ContainerLogMaxSize)
	f.check(k.ContainerLogMaxFiles >= 2, path.Child("containerLogMaxFiles"), k.ContainerLogMaxFiles, "must be 2 or more")
}

func (f *faults) linux(path *field.Path, s *Spec) {
	os := s.LinuxOSConfig
	f.oneOf(path.Child("transparentHugePageEnabled"), cmp.Or(os.TransparentHugePageEnabled, "always"), "always", "madvise", "never")
	f.oneOf(path.Child("transparentHugePageDefrag"), cmp.Or(os.TransparentHugePageDefrag, "always"), "always", "defer", "defer+madvise", "madvise", "never")
	if os.SwapFileSize != "" {
		f.quantity(path.Child("swapFileSize"), os.SwapFileSize)
		f.check(s.Kubelet != nil && s.Kubelet.FailSwapOn != nil && !*s.Kubelet.FailSwapOn, path.Child("swapFileSize"), os.SwapFileSize, "needs kubelet.failSwapOn: false")
	}
	if os.Sysctls != nil && os.Sysctls.NetIPv4IPLocalPortRange != nil {
		ports := *os.Sysctls.NetIPv4IPLocalPortRange
		f.check(portRange.MatchString(ports), path.Child("sysctls", "netIPv4IPLocalPortRange"), ports, `must be two ports, such as "32768 60999"`)
	}
}

func (f *faults) zones(list *field.Path, zones []DNSZone) {
	seen := map[string]bool{}
	for i, z := range zones {
		path := list.Index(i)
		f.check(!seen[z.Zone] && (z.Zone == "." || len(validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSuffix(z.Zone, ".")))) == 0),
			path.Child("zone"), z.Zone, "must be a DNS name, given once")
		seen[z.Zone] = true
		f.oneOf(path.Child("queryLogging"), z.QueryLogging, "Error", "Log")
		f.oneOf(path.Child("protocol"), z.Protocol, "PreferUDP", "ForceTCP")
		f.oneOf(path.Child("forwardDestination"), z.ForwardDestination, "ClusterCoreDNS", "VnetDNS")
		f.oneOf(path.Child("forwardPolicy"), z.ForwardPolicy, "Sequential", "RoundRobin", "Random")
		f.oneOf(path.Child("serveStale"), z.ServeStale, "Verify", "Immediate", "Disable")
		for _, d := range [][2]string{{"cacheDuration", z.CacheDuration}, {"serveStaleDuration", z.ServeStaleDuration}} {
			duration, err := time.ParseDuration(d[1])
			f.check(err == nil && duration >= 0, path.Child(d[0]), d[1], "must be a duration such as 1h")
		}
	}
	f.check(seen["."] && seen["cluster.local"], list, slices.Sorted(maps.Keys(seen)), `needs the zones "." and "cluster.local"`)
}
