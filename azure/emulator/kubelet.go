package emulator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// removedFlags make a current kubelet exit.
var removedFlags = []string{"--cloud-config", "--pod-infra-container-image", "--keep-terminated-pod-volumes"}

// selfLabels are the labels of Kubernetes's own domains that a kubelet may set.
var selfLabels = []string{corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelTopologyRegion, corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelInstanceType, "beta.kubernetes.io/os", "beta.kubernetes.io/arch"}

// fileSystemShare is what is left of an OS disk after its boot partitions and the file system's own blocks.
const fileSystemShare = 0.968

// nodeOf returns the Node that a VM's kubelet would register, or why the kubelet would exit.
func (e *Emulator) nodeOf(v *vm) (*corev1.Node, error) {
	flags, labels := v.Config.GetKubeletConfig().GetKubeletFlags(), map[string]string{}
	maps.Copy(labels, v.Config.GetKubeletConfig().GetKubeletNodeLabels())
	if err := checkKubelet(flags, labels); err != nil {
		return nil, err
	}
	if v.Config.GetCustomLinuxOsConfig().GetEnableSwapConfig() && flags["--fail-swap-on"] != "false" {
		return nil, fmt.Errorf("swap is on, and --fail-swap-on is not false")
	}
	size := e.catalog.Size(v.Offering.InstanceType)
	maps.Copy(labels, e.machineLabels(v.Name, size, v.Offering.Zone))

	capacity, _ := e.catalog.Resources(size, nil)
	capacity.Memory -= v.quirk.LessMemory
	capacity.Storage = int64(float64(int64(v.DiskGB)<<30) * fileSystemShare)
	if size.Labels()[aks.LabelGPUManufacturer] == "nvidia" && !v.Config.GetGpuConfig().GetConfigGpuDriver() {
		capacity.Extended = nil
	}
	var err error
	if capacity.Pods, err = strconv.ParseInt(cmp.Or(flags["--max-pods"], "110"), 10, 32); err != nil {
		return nil, fmt.Errorf("--max-pods: %w", err)
	}
	reserved, err := reservations(flags, capacity)
	if err != nil {
		return nil, err
	}
	taints, err := parseTaints(flags["--register-with-taints"])
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: v.Name, Labels: labels},
		Spec:       corev1.NodeSpec{ProviderID: v.ProviderID, Taints: append(taints, v.quirk.Taints...)},
		Status: corev1.NodeStatus{Capacity: capacity.List(), Allocatable: capacity.Sub(reserved).List(), NodeInfo: corev1.NodeSystemInfo{
			KubeletVersion: cmp.Or(v.quirk.KubeletVersion, "v"+v.Config.GetKubernetesVersion()), Architecture: size.Arch, OperatingSystem: "linux",
		}},
	}, err
}

func checkKubelet(flags, labels map[string]string) error {
	for name, value := range flags {
		if !strings.HasPrefix(name, "--") || slices.Contains(removedFlags, name) || strings.ContainsFunc(name+value, unicode.IsSpace) {
			return fmt.Errorf("unknown flag or stray argument in %q", name+"="+value)
		}
	}
	if period := cmp.Or(flags["--cpu-cfs-quota-period"], "100ms"); period != "100ms" && !strings.Contains(flags["--feature-gates"], "CustomCPUCFSQuotaPeriod=true") {
		return fmt.Errorf("--cpu-cfs-quota-period=%s needs the feature gate CustomCPUCFSQuotaPeriod", period)
	}
	for key := range labels {
		domain, _, prefixed := strings.Cut(key, "/")
		under := func(parent string) bool { return prefixed && strings.HasSuffix("."+domain, "."+parent) }
		if (under("kubernetes.io") || under("k8s.io")) && !under("node.kubernetes.io") && !under("kubelet.kubernetes.io") && !slices.Contains(selfLabels, key) {
			return fmt.Errorf("a kubelet may not set the label %s", key)
		}
	}
	return metavalidation.ValidateLabels(labels, field.NewPath("--node-labels")).ToAggregate()
}

// reservations sums what the flags keep from pods.
func reservations(flags map[string]string, capacity cluster.Resources) (total cluster.Resources, err error) {
	names := map[string]corev1.ResourceName{"cpu": corev1.ResourceCPU, "memory": corev1.ResourceMemory,
		"memory.available": corev1.ResourceMemory, "nodefs.available": corev1.ResourceEphemeralStorage}
	all := flags["--kube-reserved"] + "," + flags["--system-reserved"] + "," + strings.ReplaceAll(flags["--eviction-hard"], "<", "=")
	for entry := range strings.SplitSeq(all, ",") {
		key, value, _ := strings.Cut(entry, "=")
		name, counts := names[key]
		if !counts {
			continue
		}
		amount, percent := strings.CutSuffix(value, "%")
		q, err := apiresource.ParseQuantity(amount)
		if err != nil {
			return total, fmt.Errorf("reservation %q: %w", entry, err)
		}
		if percent {
			q.Set(capacity.Get(name) * q.Value() / 100)
		}
		total = total.Add(cluster.ResourcesOf(corev1.ResourceList{name: q}))
	}
	return total, nil
}

func parseTaints(flag string) (taints []corev1.Taint, err error) {
	for entry := range strings.FieldsFuncSeq(flag, func(r rune) bool { return r == ',' }) {
		pair, effect, _ := strings.Cut(entry, ":")
		key, value, _ := strings.Cut(pair, "=")
		taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
		if !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect) || cluster.HasTaint(taints, taint) {
			return nil, fmt.Errorf("the taint %q is malformed or repeated", entry)
		}
		taints = append(taints, taint)
	}
	return taints, nil
}
