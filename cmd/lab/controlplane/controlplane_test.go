//go:build e2e

package controlplane_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/engine/cluster"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, options controlplane.Options) *controlplane.ControlPlane {
	cp, err := controlplane.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(cp.Stop)
	return cp
}

func eventually(t *testing.T, done wait.ConditionWithContextFunc) {
	t.Helper()
	must(t, wait.PollUntilContextTimeout(t.Context(), 200*time.Millisecond, 2*time.Minute, true, done))
}

func TestUsersHaveOnlyTheRightsTheyAreGranted(t *testing.T) {
	cp := start(t, controlplane.Options{Users: []string{"ann"}, Audit: true})
	account, err := cp.ServiceAccount(t.Context(), "default", "robot")
	must(t, err)
	for _, user := range []string{"ann", account} {
		api, err := cluster.NewClient(cp.Config(user))
		must(t, err)
		if err := api.List(t.Context(), &corev1.PodList{}); !apierrors.IsForbidden(err) {
			t.Fatalf("%s listed pods with the answer %v", user, err)
		}
		must(t, cp.Grant(t.Context(), user, "view"))
		eventually(t, func(ctx context.Context) (bool, error) { return api.List(ctx, &corev1.PodList{}) == nil, nil })
		requests, err := cp.AuditLog(user)
		must(t, err)
		if !slices.ContainsFunc(requests, func(r controlplane.Audited) bool { return r.Verb == "list" && r.Resource == "pods" && r.Code == 403 }) {
			t.Errorf("the audit log of %s lacks the refusal: %v", user, requests)
		}
	}
}

func TestKarpenterBuysANodeAndItsPodRuns(t *testing.T) {
	cp := start(t, controlplane.Options{})
	karpenter, err := cp.StartKarpenter(t.Context(), controlplane.KarpenterOptions{BootTime: time.Second})
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(karpenter.Tail(30))
		}
	})
	inflate := sample.Inflate(1)
	must(t, cp.Ensure(t.Context(), controlplane.KarpenterPool("default"), inflate))
	eventually(t, func(ctx context.Context) (bool, error) {
		err := cp.Client.Get(ctx, client.ObjectKeyFromObject(inflate), inflate)
		return inflate.Status.ReadyReplicas == 1, err
	})
	var claims karpv1.NodeClaimList
	must(t, cp.Client.List(t.Context(), &claims))
	if len(claims.Items) != 1 || !strings.HasPrefix(claims.Items[0].Labels[corev1.LabelInstanceTypeStable], "Standard_D2") {
		t.Errorf("got %v, want one claim of a two-core D size", claims.Items)
	}
}

func TestTheControllersAcceptALoadedCluster(t *testing.T) {
	cp := start(t, controlplane.Options{})
	must(t, cp.Load(t.Context(), 3, 60))
	var before, after corev1.PodList
	must(t, cp.Client.List(t.Context(), &before))
	if encoded, _ := json.Marshal(before.Items[0]); len(before.Items) != 60 || len(encoded) < 6500 || len(encoded) > 8000 {
		t.Errorf("loaded %d pods of %d bytes, want 60 of about 7 KB", len(before.Items), len(encoded))
	}
	must(t, cp.StartControllers())
	eventually(t, func(ctx context.Context) (bool, error) {
		var deployments appsv1.DeploymentList
		err := cp.Client.List(ctx, &deployments)
		return err == nil && deployments.Items[0].Status.ReadyReplicas+deployments.Items[1].Status.ReadyReplicas == 60, err
	})
	if must(t, cp.Client.List(t.Context(), &after)); len(after.Items) != 60 {
		t.Errorf("the controllers made it %d pods", len(after.Items))
	}
}

func TestChildrenEndWhenTheirParentIsKilled(t *testing.T) {
	const asParent = "JOINER_LAB_PARENT"
	if os.Getenv(asParent) != "" {
		cp := start(t, controlplane.Options{})
		fmt.Println(strings.TrimPrefix(cp.URL, "https://"), cp.Dir)
		time.Sleep(time.Minute)
		return
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	parent.Env = append(os.Environ(), asParent+"=1")
	out, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	var address, dir string
	_, err = fmt.Fscan(out, &address, &dir)
	must(t, err)
	listening := func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}
	if !strings.HasPrefix(address, "127.0.0.1:") || !listening() {
		t.Fatalf("no API server at %q", address)
	}
	must(t, parent.Process.Kill())
	_ = parent.Wait()
	eventually(t, func(context.Context) (bool, error) {
		_, err := os.Stat(dir)
		return os.IsNotExist(err) && !listening(), nil
	})
}

func BenchmarkLoad(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		cp := start(b, controlplane.Options{})
		b.StartTimer()
		must(b, cp.Load(b.Context(), 1000, 20000))
	}
}
