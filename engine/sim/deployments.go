package sim

import (
	"cmp"
	"hash/fnv"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
)

var (
	deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")
	replicaSetKind = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")
)

// burst is how many pods one step may create, so that API requests get a turn between steps.
const burst = 500

// syncDeployment sizes a Deployment's ReplicaSets, one step of a rollout at a time.
func (c *Cluster) syncDeployment(e *entry) {
	d := e.obj.(*appsv1.Deployment)
	current := replicaSetFor(d, 0)
	if stored := lookup[*appsv1.ReplicaSet](c.replicaSets, d.Namespace, current.Name); stored != nil {
		current = stored
	} else {
		c.insert(c.replicaSets, current)
	}
	var old []*appsv1.ReplicaSet
	var requested int32
	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation, UpdatedReplicas: current.Status.Replicas}
	for _, owned := range c.byOwner.oldestFirst(d.UID) {
		rs, ok := owned.obj.(*appsv1.ReplicaSet)
		if !ok {
			continue
		}
		if rs != current {
			old = append(old, rs)
		}
		requested += *rs.Spec.Replicas
		status.Replicas += rs.Status.Replicas
		status.ReadyReplicas += rs.Status.ReadyReplicas
	}

	wanted := *d.Spec.Replicas
	surge, unavailable := rolloutLimits(d)
	size := min(wanted, *current.Spec.Replicas+max(0, wanted+surge-requested))
	requested += size - *current.Spec.Replicas
	c.resize(current, size)
	spare := requested - (wanted - unavailable) - max(0, size-current.Status.ReadyReplicas)
	for _, rs := range old {
		cut := max(0, min(spare, *rs.Spec.Replicas))
		spare -= cut
		c.resize(rs, *rs.Spec.Replicas-cut)
	}

	status.AvailableReplicas = status.ReadyReplicas
	status.UnavailableReplicas = max(0, wanted-status.ReadyReplicas)
	if !same(status, d.Status) {
		d = shallowCopy(d)
		d.Status = status
		c.put(c.deployments, d)
	}
}

func rolloutLimits(d *appsv1.Deployment) (surge, unavailable int32) {
	wanted := *d.Spec.Replicas
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0, wanted
	}
	limits := cmp.Or(d.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	quarter := new(intstr.FromString("25%"))
	surge, unavailable = scaled(cmp.Or(limits.MaxSurge, quarter), wanted, true), scaled(cmp.Or(limits.MaxUnavailable, quarter), wanted, false)
	if surge == 0 {
		unavailable = max(unavailable, 1)
	}
	return surge, unavailable
}

// scaled resolves a count or a percentage of total; an invalid one is zero.
func scaled(value *intstr.IntOrString, total int32, roundUp bool) int32 {
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, int(total), roundUp)
	return int32(n)
}

func (c *Cluster) resize(rs *appsv1.ReplicaSet, replicas int32) {
	if *rs.Spec.Replicas != replicas {
		rs = shallowCopy(rs)
		rs.Spec.Replicas = &replicas
		rs.Generation++
		c.put(c.replicaSets, rs)
	}
}

func replicaSetFor(d *appsv1.Deployment, replicas int32) *appsv1.ReplicaSet {
	const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	hash, template := templateHash(&d.Spec.Template), d.Spec.Template
	template.Labels = withLabel(template.Labels, hashLabel, hash)
	selector := *cmp.Or(d.Spec.Selector, &metav1.LabelSelector{})
	selector.MatchLabels = withLabel(selector.MatchLabels, hashLabel, hash)
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: d.Namespace, Name: d.Name + "-" + hash, Labels: template.Labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(d, deploymentKind)},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: &selector, Template: template},
	}
}

func templateHash(template *corev1.PodTemplateSpec) string {
	data, _ := template.Marshal() // cannot fail, and sorts map keys
	hash := fnv.New32a()
	hash.Write(data)
	return rand.SafeEncodeString(strconv.FormatUint(uint64(hash.Sum32()), 10))
}

func (c *Cluster) syncReplicaSet(e *entry) {
	rs := e.obj.(*appsv1.ReplicaSet)
	pods := c.activePods(rs.UID)
	status := appsv1.ReplicaSetStatus{ObservedGeneration: rs.Generation, Replicas: int32(len(pods)), ReadyReplicas: countReady(pods)}
	status.AvailableReplicas = status.ReadyReplicas
	if !same(status, rs.Status) {
		rs = shallowCopy(rs)
		rs.Status = status
		c.put(c.replicaSets, rs)
	}

	missing := int(*rs.Spec.Replicas) - len(pods)
	for range min(missing, burst) {
		c.insert(c.pods, podFrom(&rs.Spec.Template, rs, replicaSetKind))
	}
	if missing > burst {
		c.queueSync(c.replicaSets, keyOf(rs), 0)
	}
	if missing < 0 {
		slices.SortFunc(pods, func(a, b *entry) int { return cmp.Or(cmp.Compare(worth(a.pod()), worth(b.pod())), byAge(b, a)) })
		for _, surplus := range pods[:min(-missing, len(pods))] {
			c.delete(surplus, nil)
		}
	}
}

// worth orders pods for a scale-down, which takes the least advanced first.
func worth(pod *corev1.Pod) int {
	switch {
	case pod.Spec.NodeName == "":
		return 0
	case !ready(pod):
		return 1
	}
	return 2
}
