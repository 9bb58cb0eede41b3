package companion_test

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
)

var noon = time.Date(2026, 6, 18, 12, 0, 0, 0, time.UTC)

func TestDetect(t *testing.T) {
	pool := func(key, value string) client.Object {
		return &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: value, Annotations: map[string]string{key: value}}}
	}
	lease := func(name, role string, age time.Duration) client.Object {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name, Labels: map[string]string{apis.RoleLabel: role}},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: new("x"), LeaseDurationSeconds: new(int32(15)), RenewTime: &metav1.MicroTime{Time: noon.Add(-age)}}}
	}
	hashed, nap := pool("karpenter.sh/nodepool-hash", "1"), pool("meta.helm.sh/release-name", "aks-managed-karpenter-overlay")
	running, led := lease(cluster.KarpenterLease, "", time.Second), lease(apis.LeaseName, "lead", 0)
	for _, c := range []struct {
		name    string
		objects []client.Object
		who     string
		alive   bool
	}{
		{"a pool that nothing has seen", []client.Object{pool("note", "new")}, "", false},
		{"a hash", []client.Object{hashed}, "Karpenter", false},
		{"a Lease", []client.Object{running}, "Karpenter", true},
		{"a Lease that has run out", []client.Object{hashed, lease(cluster.KarpenterLease, "", time.Minute)}, "Karpenter", false},
		{"NAP's pool", []client.Object{hashed, nap}, "NAP", false},
		{"NAP's pool and a Lease", []client.Object{nap, running}, "NAP", true},
		{"the hash of a joiner that leads", []client.Object{hashed, led}, "", false},
		{"a hash beside a companion", []client.Object{hashed, lease(apis.LeaseName, "companion", 0)}, "Karpenter", false},
		{"Karpenter started beside a leader", []client.Object{hashed, led, running}, "Karpenter", true},
	} {
		if got := companion.Detect(cluster.NewState(c.objects...).Snapshot(), noon); got.Who != c.who || got.Alive != c.alive || (got.How == "") != (c.who == "") {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

func TestClusterAutoscalersStatusIsReadInBothFormsUntilItGoesSilent(t *testing.T) {
	for form, status := range map[string]string{
		"text": "Cluster-wide:\n  Health:      Healthy (ready=3)\n\nNodeGroups:\n  Name:        aks-apps-123-vmss\n  Health:      Healthy (minSize=1, maxSize=3)\n",
		"yaml": "autoscalerStatus: Running\nnodeGroups:\n- name: aks-apps-123-vmss\n  health:\n    status: Healthy\n",
	} {
		snap := cluster.NewState(&corev1.ConfigMap{Data: map[string]string{"status": status}, ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: cluster.AutoscalerStatus,
			Annotations: map[string]string{"cluster-autoscaler.kubernetes.io/last-updated": "2026-06-18 11:59:51.725943178 +0000 UTC"}}}).Snapshot()
		member, stranger := &cluster.Node{Name: "aks-apps-123-vmss00000a"}, &cluster.Node{Name: "aks-system-123-vmss000000"}
		if sets := companion.Autoscaled(snap, noon); !sets.Owns(member) || sets.Owns(stranger) {
			t.Errorf("%s: read %q", form, sets)
		}
		if sets := companion.Autoscaled(snap, noon.Add(time.Hour)); len(sets) > 0 {
			t.Errorf("%s: an hour later it still has %q", form, sets)
		}
	}
}
