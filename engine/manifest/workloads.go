package manifest

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// workload is what the controllers of pods have in common.
type workload struct {
	replicas int32
	selector *metav1.LabelSelector
	template *corev1.PodTemplateSpec
	// path leads to template.
	path string
	// firstOrdinal and claims are a StatefulSet's.
	firstOrdinal int
	claims       []corev1.PersistentVolumeClaim
}

func (l *loader) workloadOf(d *document, obj client.Object) (w workload) {
	w.path = "spec.template"
	switch o := obj.(type) {
	case *appsv1.Deployment:
		w.replicas, w.selector, w.template = ptr.Deref(o.Spec.Replicas, 1), o.Spec.Selector, &o.Spec.Template
	case *appsv1.ReplicaSet:
		w.replicas, w.selector, w.template = ptr.Deref(o.Spec.Replicas, 1), o.Spec.Selector, &o.Spec.Template
		if ref := metav1.GetControllerOfNoCopy(o); ref != nil {
			if _, ok := l.seen[identity{ref.Kind, o.Namespace, ref.Name}]; ok {
				w.replicas = 0 // its Deployment speaks for it
			}
		}
	case *appsv1.StatefulSet:
		w.replicas, w.selector, w.template = ptr.Deref(o.Spec.Replicas, 1), o.Spec.Selector, &o.Spec.Template
		w.firstOrdinal, w.claims = int(ptr.Deref(o.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start), o.Spec.VolumeClaimTemplates
	case *batchv1.Job:
		w.replicas, w.selector, w.template = running(&o.Spec, &o.Status), o.Spec.Selector, &o.Spec.Template
	case *batchv1.CronJob:
		w.template, w.path = &o.Spec.JobTemplate.Spec.Template, "spec.jobTemplate.spec.template"
		// In a dump, the runs that are under way are there as Jobs and pods.
		if !d.dumped() && !ptr.Deref(o.Spec.Suspend, false) {
			w.replicas = running(&o.Spec.JobTemplate.Spec, &batchv1.JobStatus{})
			l.notef("each CronJob is planned as one run, all at the same time")
		}
	}
	if obj.GetDeletionTimestamp() != nil {
		w.replicas = 0
	}
	return w
}

// running is how many pods a Job wants at once.
func running(spec *batchv1.JobSpec, status *batchv1.JobStatus) int32 {
	ended := slices.ContainsFunc(status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && c.Type != batchv1.JobSuspended
	})
	if ended || ptr.Deref(spec.Suspend, false) || spec.Completions == nil && status.Succeeded > 0 {
		return 0
	}
	parallel := ptr.Deref(spec.Parallelism, 1)
	if spec.Completions == nil {
		return parallel
	}
	return min(parallel, max(0, *spec.Completions-status.Succeeded))
}

func (l *loader) addWorkloads(docs []*document) {
	if len(docs) == 0 {
		return
	}
	present := takeCensus(l.pods)
	for _, d := range docs {
		obj := kinds[d.Kind].new()
		if l.full() || !l.decodeNamed(d, obj) {
			continue
		}
		d.data = nil
		w := l.workloadOf(d, obj)
		switch {
		case w.replicas < 0:
			l.fail(d.errorf("asks for %d pods, a negative number", w.replicas))
		case w.replicas == 0 && d.dumped() || !l.checkPod(d, w.path+".spec", &w.template.Spec):
		case int(w.replicas)*(1+len(w.claims)+ephemeralVolumes(w.template))+len(l.pods)+len(l.claims) > maxPods:
			l.fail(d.errorf("its %d replicas take the input past the limit of %d pods and volume claims", w.replicas, maxPods))
			return
		case len(l.errs) == 0:
			l.addReplicas(d, w, present)
		}
	}
}

func ephemeralVolumes(t *corev1.PodTemplateSpec) (n int) {
	for _, v := range t.Spec.Volumes {
		if v.Ephemeral != nil {
			n++
		}
	}
	return n
}

// owned counts the workload's pods. Dumps lose the way from a pod to its Deployment when they
// are trimmed by hand, so a running pod without an owner counts if the selector takes it.
func (c census) owned(d *document, selector *metav1.LabelSelector) (pods int, shapes []*tally) {
	shapes = slices.Clone(c.byOwner[identity{d.Kind, d.Metadata.Namespace, d.Metadata.Name}])
	for _, t := range shapes {
		pods += t.pods
	}
	for _, t := range c.selected(d.Metadata.Namespace, selector) {
		switch {
		case t.Owner.Kind == "":
			pods += t.bound
		case t.Owner.Kind == "ReplicaSet" && d.Kind == "Deployment", t.Owner.Kind == "Deployment" && d.Kind == "ReplicaSet":
			pods, shapes = pods+t.pods, append(shapes, t)
		}
	}
	return pods, shapes
}

// addReplicas adds the pods that a workload lacks. They share one Shape.
func (l *loader) addReplicas(d *document, w workload, present census) {
	name, namespace := d.Metadata.Name, d.Metadata.Namespace
	in := &corev1.Pod{ObjectMeta: w.template.ObjectMeta, Spec: w.template.Spec}
	in.Namespace = namespace
	in.OwnerReferences = []metav1.OwnerReference{{Kind: d.Kind, Name: name, Controller: new(true)}}
	l.admit(in)
	model := l.convertPod(d, in)
	model.Claims = nil
	for _, v := range in.Spec.Volumes {
		replaced := slices.ContainsFunc(w.claims, func(c corev1.PersistentVolumeClaim) bool { return c.Name == v.Name })
		if v.PersistentVolumeClaim != nil && !replaced {
			model.Claims = append(model.Claims, v.PersistentVolumeClaim.ClaimName)
		}
	}
	have, shapes := present.owned(d, w.selector)
	if !d.dumped() && have > int(w.replicas) {
		l.note(d, "has %d pods and asks for %d; the plan removes none", have, w.replicas)
	} else if !d.dumped() && slices.ContainsFunc(shapes, func(t *tally) bool { return !model.Requests.Fits(t.Requests) }) {
		l.note(d, "asks for more than its present pods do; the plan keeps those as they are, and shows no roll-out")
	}
	stateful := d.Kind == "StatefulSet"
	for i, missing := w.firstOrdinal, int(w.replicas)-have; stateful && i < w.firstOrdinal+int(w.replicas) || !stateful && missing > 0; i++ {
		podName := name + "-" + strconv.Itoa(i)
		if l.pods[podKey{namespace, podName}] != nil {
			continue
		}
		p := *model
		p.Name = podName
		p.Claims = append(slices.Clip(p.Claims), l.addEphemeralClaims(podName, in)...)
		for _, c := range w.claims {
			p.Claims = append(p.Claims, c.Name+"-"+podName)
			l.ensureClaim(namespace, c.Name+"-"+podName, &c.Spec)
		}
		l.putPod(&p)
		missing--
	}
}
