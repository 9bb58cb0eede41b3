package migrate

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// A real shell reads the command, and must hand az the subscription as one word whatever the provider ID holds.
func FuzzProviderID(f *testing.F) {
	if _, err := exec.LookPath("sh"); err != nil {
		f.Skip("no POSIX shell")
	}
	for _, seed := range []string{"1234", "", "two words", "it's", "$HOME", "`echo`", "*", "a\nb", `\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, subscription string) {
		if strings.ContainsAny(subscription, "/\x00") {
			t.Skip()
		}
		g := Group{Name: "apps", Nodes: []*cluster.Node{{Labels: map[string]string{aks.LabelCluster: "MC_prod_shop_westus2"},
			Object: &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "azure:///subscriptions/" + subscription + "/resourceGroups/mc"}}}}}
		sh := exec.CommandContext(t.Context(), "sh", "-c", `az() { printf '%s\0' "$@"; }; `+g.Shrink([]string{"node"})[0])
		sh.Dir, sh.Env = t.TempDir(), []string{"PATH=/nonexistent"}
		out, err := sh.Output()
		want := []string{"aks", "nodepool", "delete-machines", "--subscription", subscription, "--resource-group", "prod",
			"--cluster-name", "shop", "--nodepool-name", "apps", "--machine-names", "node", ""}
		if got := strings.Split(string(out), "\x00"); err != nil || !slices.Equal(got, want) {
			t.Fatalf("az gets %q (%v), want %q", got, err, want)
		}
	})
}
