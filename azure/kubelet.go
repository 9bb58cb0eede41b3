package azure

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	configv1 "github.com/Azure/agentbaker/aks-node-controller/pkg/gen/aksnodeconfig/v1"
	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// fixedFlags are those of every AKS node. The paths are the image's.
var fixedFlags = map[string]string{
	"--address": "0.0.0.0", "--anonymous-auth": "false", "--authentication-token-webhook": "true", "--authorization-mode": "Webhook",
	"--cgroups-per-qos": "true", "--cloud-provider": "external", "--cluster-domain": "cluster.local", "--enforce-node-allocatable": "pods",
	"--event-qps": "0", "--node-status-update-frequency": "10s", "--protect-kernel-defaults": "true", "--read-only-port": "0", "--rotate-certificates": "true",

	"--client-ca-file":                    "/etc/kubernetes/certs/ca.crt",
	"--tls-cert-file":                     "/etc/kubernetes/certs/kubeletserver.crt",
	"--tls-private-key-file":              "/etc/kubernetes/certs/kubeletserver.key",
	"--kubeconfig":                        "/var/lib/kubelet/kubeconfig",
	"--pod-manifest-path":                 "/etc/kubernetes/manifests",
	"--resolv-conf":                       "/run/systemd/resolve/resolv.conf",
	"--image-credential-provider-config":  "/var/lib/kubelet/credential-provider-config.yaml",
	"--image-credential-provider-bin-dir": "/var/lib/kubelet/credential-provider",

	// Naming one threshold turns off the kubelet's others, so the disk needs its own. The planner counts
	// 10⁹ bytes for each GiB of disk, and 3% is the most that fits in the difference.
	"--eviction-hard": fmt.Sprintf("memory.available<%dMi,nodefs.available<3%%,nodefs.inodesFree<5%%", catalog.EvictionMemory>>20),
}

// localDNSListener is where a node's LocalDNS answers pods.
const localDNSListener = "169.254.10.11"

func (l *launch) podLimit() int { return int(cmp.Or(l.spec.MaxPods, l.maxPods())) }

func (l *launch) kubelet() (*configv1.KubeletConfig, error) {
	flags, reserved := maps.Clone(fixedFlags), l.size.KubeReserved()
	flags["--kube-reserved"] = fmt.Sprintf("cpu=%dm,memory=%dMi", reserved.MilliCPU, reserved.Memory>>20)
	flags["--max-pods"], flags["--register-with-taints"], flags["--cluster-dns"] = strconv.Itoa(l.podLimit()), l.taints(), l.dnsServiceIP
	if l.localDNS() {
		flags["--cluster-dns"] = localDNSListener
	}
	classFlags(flags, l.spec.Kubelet)
	for name, value := range flags {
		if strings.ContainsFunc(value, unicode.IsSpace) {
			return nil, fmt.Errorf("the kubelet flag %s=%q holds whitespace, which the node would split", name, value)
		}
	}
	labels := l.kubeletLabels()
	return &configv1.KubeletConfig{KubeletFlags: flags, KubeletNodeLabels: labels}, metavalidation.ValidateLabels(labels, field.NewPath("labels")).ToAggregate()
}

// classFlags adds the settings of a defaulted class. k may be nil.
func classFlags(flags map[string]string, k *aks.Kubelet) {
	flags["--image-gc-high-threshold"] = fmt.Sprint(*cmp.Or(val(k).ImageGCHighThresholdPercent, new(int32(aks.DefaultImageGCHigh))))
	flags["--image-gc-low-threshold"] = fmt.Sprint(*cmp.Or(val(k).ImageGCLowThresholdPercent, new(int32(aks.DefaultImageGCLow))))
	flags["--pod-max-pids"] = fmt.Sprint(*cmp.Or(val(k).PodPidsLimit, new(int64(-1))))
	if k == nil {
		return
	}
	flags["--cpu-manager-policy"], flags["--topology-manager-policy"] = k.CPUManagerPolicy, k.TopologyManagerPolicy
	flags["--cpu-cfs-quota"] = strconv.FormatBool(*k.CPUCFSQuota)
	flags["--container-log-max-size"], flags["--container-log-max-files"] = k.ContainerLogMaxSize, fmt.Sprint(k.ContainerLogMaxFiles)
	if period := k.CPUCFSQuotaPeriod.Duration; period != 0 && period != aks.DefaultCFSQuotaPeriod {
		flags["--cpu-cfs-quota-period"], flags["--feature-gates"] = period.String(), "CustomCPUCFSQuotaPeriod=true"
	}
	if len(k.AllowedUnsafeSysctls) > 0 {
		flags["--allowed-unsafe-sysctls"] = strings.Join(k.AllowedUnsafeSysctls, ",")
	}
	if k.FailSwapOn != nil {
		flags["--fail-swap-on"] = strconv.FormatBool(*k.FailSwapOn)
	}
}

// taints keep pods off from the node's first moment.
func (l *launch) taints() string {
	var seen []corev1.Taint
	var texts []string
	for _, t := range slices.Concat(l.Claim.Spec.Taints, l.Claim.Spec.StartupTaints, []corev1.Taint{karpv1.UnregisteredNoExecuteTaint}) {
		if !cluster.HasTaint(seen, t) {
			seen, texts = append(seen, t), append(texts, t.ToString())
		}
	}
	return strings.Join(texts, ",")
}

// kubeletLabels leaves out what a kubelet may not set, or it would not start. Registration adds those.
func (l *launch) kubeletLabels() map[string]string {
	labels := map[string]string{aks.LabelMode: "user"}
	maps.Copy(labels, l.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool {
		domain, _, prefixed := strings.Cut(key, "/")
		within := func(parent string) bool {
			return prefixed && (domain == parent || strings.HasSuffix(domain, "."+parent))
		}
		return (within("kubernetes.io") || within("k8s.io")) && !within("node.kubernetes.io") && !within("kubelet.kubernetes.io")
	})
	maps.Copy(labels, l.labels(l.nodeGroup))
	labels[aksLabel+"os-sku-requested"], labels[aksLabel+"os-sku-effective"] = l.spec.ImageFamily, familyOf(l.spec).osSKU
	// A startup taint that an agent has already lifted must not be put back at registration.
	labels[karpv1.NodeDoNotSyncTaintsLabelKey] = "true"
	if labels[aksLabel+"localdns-state"] = "disabled"; l.localDNS() {
		labels[aksLabel+"localdns-state"] = "enabled"
	}
	if l.overlay() {
		labels[aksLabel+"network-subnet"] = l.subnetOf(l.spec).Name
	}
	return labels
}
