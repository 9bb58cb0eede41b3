package controlplane

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/sim"
)

const replicasPerApp, appsPerNamespace = 50, 20

// Load fills the cluster for a comparison at scale: Ready nodes of pool default
// with their NodeClaims, and Running pods of about 7 KB in Deployments of 50.
// The nodes have no VMs. It stops kube-controller-manager, which would race it
// to create the pods and is only noise in a measurement; StartControllers brings it back.
func (cp *ControlPlane) Load(ctx context.Context, nodes, pods int) error {
	if nodes < 1 || pods < 1 {
		return fmt.Errorf("cannot load %d nodes and %d pods: at least one of each is needed", nodes, pods)
	}
	cp.StopControllers()
	if err := cp.InstallCRDs(ctx, apis.KarpenterCRDs()...); err != nil {
		return err
	}
	pool, class := sample.DefaultPool(), sample.NodeClass("default")
	if err := cp.Ensure(ctx, pool, class); err != nil {
		return err
	}
	fields, err := cp.typicalManagedFields(ctx)
	if err != nil {
		return err
	}

	var objs []client.Object
	cat := catalog.Builtin(catalog.BuiltinRegion)
	names := make([]string, nodes)
	for i := range names {
		name := fmt.Sprintf("default-%05d", i)
		claim, node := sample.Managed{
			Pool: pool, Class: class, Claim: name, ProviderID: "lab://" + name, Launched: time.Now().Add(-time.Hour),
			Offering: apis.Offering{InstanceType: "Standard_D8s_v5", Zone: sample.Zone(cat, i), CapacityType: karpv1.CapacityTypeOnDemand},
		}.Objects(cat)
		objs, names[i] = append(objs, claim, node), node.Name
	}
	for app := 0; app*replicasPerApp < pods; app++ {
		namespace := fmt.Sprintf("team-%02d", app/appsPerNamespace)
		if app%appsPerNamespace == 0 {
			if err := cp.Ensure(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}); err != nil {
				return err
			}
		}
		var hosts []string
		for i := app * replicasPerApp; i < min(pods, (app+1)*replicasPerApp); i++ {
			hosts = append(hosts, names[i%nodes])
		}
		for i, obj := range sim.RunningDeployment(service(namespace, fmt.Sprintf("service-%03d", app)), hosts...) {
			if pod, ok := obj.(*corev1.Pod); ok {
				pod.Name, pod.ManagedFields = fmt.Sprintf("%s%05d", pod.GenerateName, i), fields
			}
			objs = append(objs, obj)
		}
	}
	if err := cp.storeDirectly(ctx, objs); err != nil {
		return err
	}
	// A read from the API server's cache finds the last pod only once it has all the others.
	last := objs[len(objs)-1]
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		err := cp.Client.Get(ctx, client.ObjectKeyFromObject(last), &corev1.Pod{}, &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}})
		return err == nil, client.IgnoreNotFound(err)
	})
}

// Ensure creates those of objs that are missing, and reads the others.
func (cp *ControlPlane) Ensure(ctx context.Context, objs ...client.Object) error {
	for _, obj := range objs {
		err := cp.Client.Create(ctx, obj)
		if apierrors.IsAlreadyExists(err) {
			err = cp.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		}
		if err != nil {
			return fmt.Errorf("create %T %s: %w", obj, obj.GetName(), err)
		}
	}
	return nil
}

// typicalManagedFields returns the bookkeeping that the API server adds to a
// pod that went through it, which is a good part of a real pod's size.
func (cp *ControlPlane) typicalManagedFields(ctx context.Context) ([]metav1.ManagedFieldsEntry, error) {
	objs := sim.RunningDeployment(service(corev1.NamespaceDefault, "model"), "nowhere")
	pod := objs[len(objs)-1].(*corev1.Pod).DeepCopy()
	running := *pod.Status.DeepCopy()
	if err := cp.Client.Create(ctx, pod, client.FieldOwner("kube-controller-manager")); err != nil {
		return nil, err
	}
	running.QOSClass = pod.Status.QOSClass
	pod.Status = running
	if err := cp.Client.Status().Update(ctx, pod, client.FieldOwner("kubelet")); err != nil {
		return nil, err
	}
	return pod.ManagedFields, cp.Client.Delete(ctx, pod, client.GracePeriodSeconds(0))
}

// service returns a Deployment with what production pods usually have: a sidecar, probes, settings and volumes.
func service(namespace, name string) *appsv1.Deployment {
	d := sample.Workload(namespace, name, "200m", "512Mi")
	pod := &d.Spec.Template
	pod.Labels["app.kubernetes.io/part-of"], pod.Labels["app.kubernetes.io/version"] = namespace, "2.14.0"
	pod.Annotations = map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": "9090"}
	pod.Spec.Volumes = []corev1.Volume{
		{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}},
		{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
	}
	app := &pod.Spec.Containers[0]
	app.Image = "registry.example/" + namespace + "/" + name + ":2.14.0"
	app.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}
	app.VolumeMounts = []corev1.VolumeMount{{Name: "config", MountPath: "/etc/app", ReadOnly: true}, {Name: "scratch", MountPath: "/tmp"}}
	app.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromString("http")}}}
	app.LivenessProbe = app.ReadinessProbe
	for i := range 6 {
		app.Env = append(app.Env, corev1.EnvVar{Name: fmt.Sprint("UPSTREAM_", i), Value: fmt.Sprintf("http://service-%03d.%s.svc.cluster.local", i, namespace)})
	}
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
		Name: "proxy", Image: "registry.example/platform/proxy:1.31.2", Args: []string{"--config", "/etc/app/proxy.yaml"}, VolumeMounts: app.VolumeMounts,
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")}},
	})
	return d
}
