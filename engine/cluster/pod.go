package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
)

// Pod is what joiner keeps of a pod that has not finished.
type Pod struct {
	*Shape
	Name string
	UID  types.UID
	// Node is empty until the pod is bound. Nominated is status.nominatedNodeName.
	Node, Nominated string
	// Claims names its PersistentVolumeClaims, generic ephemeral ones included.
	Claims []string
	// Invited names the NodeClaims whose apis.ReservedTaint it tolerates, while it is unbound.
	// Those tolerations are no part of its Shape.
	Invited []string
	// Deleting is the deletion timestamp, or zero.
	Created, Started, Deleting time.Time
	Ready                      bool
	// Unschedulable is true once the scheduler has found no node for it.
	Unschedulable bool
}

// Shape is all that replicas share. In one State, like pods point to the same Shape.
type Shape struct {
	// Key is a short digest of everything below, the same in every process.
	Key       string
	Namespace string
	Labels    map[string]string
	// Owner is the workload, with a ReplicaSet resolved to its Deployment. A bare pod has none.
	Owner Owner
	// Requests is the effective request, with one of Pods.
	Requests     Resources
	NodeSelector map[string]string
	Affinity     *corev1.Affinity
	Tolerations  []corev1.Toleration
	Spread       []corev1.TopologySpreadConstraint
	HostPorts    []corev1.ContainerPort
	RuntimeClass string
	// DRA is true for a pod with resource claims; Windows for one with spec.os.name windows.
	DRA, Windows  bool
	Priority      int32
	PriorityClass string
	DeletionCost  int32
	GracePeriod   time.Duration
	// DoNotDisrupt is the value of that annotation.
	DoNotDisrupt string
}

// Owner is a pod's controller.
type Owner struct{ Kind, Name string }

// ID is namespace/name.
func (p *Pod) ID() string { return p.Namespace + "/" + p.Name }

// Workload is namespace/name of the owner, or of a bare pod itself.
func (p *Pod) Workload() string {
	if p.Owner.Name == "" || p.Static() {
		return p.ID()
	}
	return p.Namespace + "/" + p.Owner.Name
}

// Daemon reports whether a DaemonSet owns the pod.
func (s *Shape) Daemon() bool { return s.Owner.Kind == "DaemonSet" }

// Static reports whether the pod mirrors a kubelet's manifest.
func (s *Shape) Static() bool { return s.Owner.Kind == "Node" }

// Reschedulable reports whether the pod needs another node when its own goes.
// A StatefulSet replaces a pod only once it is gone, so a terminating one still counts.
func (p *Pod) Reschedulable() bool {
	return !p.Daemon() && !p.Static() && (p.Deleting.IsZero() || p.Owner.Kind == "StatefulSet")
}

// Protected reports whether do-not-disrupt holds for the pod at now.
func (p *Pod) Protected(now time.Time) bool {
	if p.DoNotDisrupt == "" || !p.Deleting.IsZero() {
		return false
	}
	if d, err := time.ParseDuration(p.DoNotDisrupt); err == nil && d > 0 {
		return p.Started.IsZero() || now.Before(p.Started.Add(d))
	}
	return p.DoNotDisrupt == "true"
}

// NewPod converts a pod, or returns nil for one that has finished.
func NewPod(in *corev1.Pod) *Pod {
	if in.Status.Phase == corev1.PodSucceeded || in.Status.Phase == corev1.PodFailed {
		return nil
	}
	p := &Pod{Shape: ShapeOf(in), Name: in.Name, UID: in.UID, Node: in.Spec.NodeName,
		Nominated: in.Status.NominatedNodeName, Created: in.CreationTimestamp.Time}
	if in.Status.StartTime != nil {
		p.Started = in.Status.StartTime.Time
	}
	if in.DeletionTimestamp != nil {
		p.Deleting = in.DeletionTimestamp.Time
	}
	for _, c := range in.Status.Conditions {
		switch c.Type {
		case corev1.PodReady:
			p.Ready = c.Status == corev1.ConditionTrue
		case corev1.PodScheduled:
			p.Unschedulable = c.Reason == corev1.PodReasonUnschedulable && p.Node == ""
		}
	}
	for _, t := range in.Spec.Tolerations {
		if isInvitation(t) && p.Node == "" {
			p.Invited = append(p.Invited, t.Value)
		}
	}
	for _, v := range in.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			p.Claims = append(p.Claims, v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			p.Claims = append(p.Claims, in.Name+"-"+v.Name)
		}
	}
	return p
}

// ShapeOf extracts the shape of a pod as the API server stored it. See Admit for templates.
func ShapeOf(in *corev1.Pod) *Shape {
	requests := resourcehelper.PodRequests(in, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	s := &Shape{
		Namespace: in.Namespace, Labels: in.Labels, Owner: ownerOf(in), Requests: ResourcesOf(requests),
		NodeSelector: in.Spec.NodeSelector, Affinity: in.Spec.Affinity, Tolerations: in.Spec.Tolerations,
		Spread: in.Spec.TopologySpreadConstraints, DRA: len(in.Spec.ResourceClaims) > 0,
		Windows: in.Spec.OS != nil && in.Spec.OS.Name == corev1.Windows, PriorityClass: in.Spec.PriorityClassName,
		GracePeriod:  corev1.DefaultTerminationGracePeriodSeconds * time.Second,
		DoNotDisrupt: in.Annotations[karpv1.DoNotDisruptAnnotationKey],
	}
	s.Requests.Pods = 1
	if slices.ContainsFunc(s.Tolerations, isInvitation) {
		s.Tolerations = slices.DeleteFunc(slices.Clone(s.Tolerations), isInvitation)
	}
	if s.Daemon() {
		s.Affinity = nil // pins each pod to its own node, which would make every shape differ
	}
	if in.Spec.RuntimeClassName != nil {
		s.RuntimeClass = *in.Spec.RuntimeClassName
	}
	if in.Spec.Priority != nil {
		s.Priority = *in.Spec.Priority
	}
	if in.Spec.TerminationGracePeriodSeconds != nil {
		s.GracePeriod = time.Duration(*in.Spec.TerminationGracePeriodSeconds) * time.Second
	}
	if text, ok := in.Annotations[corev1.PodDeletionCost]; ok {
		cost, _ := strconv.ParseInt(text, 10, 32) // the API server has validated it
		s.DeletionCost = int32(cost)
	}
	s.HostPorts = hostPorts(&in.Spec)
	s.Key = s.digest()
	return s
}

func isInvitation(t corev1.Toleration) bool { return t.Key == apis.ReservedTaint && t.Value != "" }

func ownerOf(in *corev1.Pod) Owner {
	ref := metav1.GetControllerOfNoCopy(in)
	if ref == nil {
		return Owner{}
	}
	if hash := in.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; ref.Kind == "ReplicaSet" && hash != "" {
		if name, ok := strings.CutSuffix(ref.Name, "-"+hash); ok {
			return Owner{"Deployment", name}
		}
	}
	return Owner{ref.Kind, ref.Name}
}

// hostPorts lists the ports held for the pod's whole life: those of its containers and sidecars.
func hostPorts(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	add := func(c *corev1.Container) {
		for _, p := range c.Ports {
			if spec.HostNetwork && p.HostPort == 0 {
				p.HostPort = p.ContainerPort
			}
			if p.Protocol == "" {
				p.Protocol = corev1.ProtocolTCP
			}
			if p.HostPort != 0 {
				ports = append(ports, corev1.ContainerPort{HostIP: p.HostIP, HostPort: p.HostPort, Protocol: p.Protocol})
			}
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	for i := range spec.InitContainers {
		if c := &spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	return ports
}

// digest leans on the generated protobuf code, which is quick and sorts its maps.
func (s *Shape) digest() string {
	words := []string{s.Owner.Kind, s.Owner.Name, s.RuntimeClass, s.PriorityClass, s.DoNotDisrupt,
		strconv.FormatBool(s.DRA), strconv.FormatBool(s.Windows)}
	r := s.Requests
	for _, n := range []int64{r.MilliCPU, r.Memory, r.Storage, int64(s.Priority), int64(s.DeletionCost), int64(s.GracePeriod)} {
		words = append(words, strconv.FormatInt(n, 36))
	}
	for _, a := range r.Extended {
		words = append(words, string(a.Name), strconv.FormatInt(a.Value, 36))
	}
	carrier := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Labels: s.Labels},
		Spec: corev1.PodSpec{NodeSelector: s.NodeSelector, Affinity: s.Affinity, Tolerations: s.Tolerations,
			TopologySpreadConstraints: s.Spread, Containers: []corev1.Container{{Args: words, Ports: s.HostPorts}}},
	}
	data, _ := carrier.Marshal() // generated code has no failing path for these fields
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// Tolerates reports whether the pod tolerates taint.
func (s *Shape) Tolerates(taint *corev1.Taint) bool {
	return slices.ContainsFunc(s.Tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(discard, taint, false)
	})
}

// Bulk is the pod's requests as one figure, counting 4 GiB of memory as one CPU, as most sizes do.
func (s *Shape) Bulk() int64 { return s.Requests.MilliCPU + s.Requests.Memory>>22 }

// LargestFirst orders pods by their Bulk.
func LargestFirst(a, b *Pod) int { return cmp.Compare(b.Bulk(), a.Bulk()) }
