package main

import (
	"io"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/joiner-aks/joiner/engine/sim"
)

func emulateFlagsFor(t *testing.T, cluster clientcmdapi.Cluster, listen string) emulateFlags {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"c": &cluster}, Contexts: map[string]*clientcmdapi.Context{"c": {Cluster: "c"}}, CurrentContext: "c",
	}, path); err != nil {
		t.Fatal(err)
	}
	return emulateFlags{kubeconfig: path, listen: listen, bootTime: 1, heartbeat: 1}
}

// Only the check is called, so nothing is dialled or bound even if it were wrong.
func TestEmulateAcceptsOnlyLoopback(t *testing.T) {
	local := clientcmdapi.Cluster{Server: "https://127.0.0.1:6443"}
	for name, test := range map[string]struct {
		cluster clientcmdapi.Cluster
		listen  string
		status  int
	}{
		"all local":        {local, "[::1]:0", 0},
		"every interface":  {local, ":8089", 2},
		"no port":          {local, "127.0.0.1", 2},
		"remote server":    {clientcmdapi.Cluster{Server: "https://127.0.0.1.cluster.invalid"}, "localhost:0", 2},
		"server via proxy": {clientcmdapi.Cluster{Server: local.Server, ProxyURL: "http://proxy.invalid"}, "localhost:0", 2},
	} {
		if _, err := emulateFlagsFor(t, test.cluster, test.listen).config(); exitStatus(err) != test.status {
			t.Errorf("%s: got %v, want exit status %d", name, err, test.status)
		}
	}
}

func TestEmulateLeavesAClusterWithRealNodesAlone(t *testing.T) {
	c := sim.New()
	c.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "real"}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{ContainerRuntimeVersion: "containerd://2"}}})
	server := httptest.NewServer(c)
	defer server.Close()
	err := emulate(t.Context(), io.Discard, emulateFlagsFor(t, clientcmdapi.Cluster{Server: server.URL}, "127.0.0.1:0"))
	if writes := c.Writes("system:anonymous"); err == nil || !strings.Contains(err.Error(), "real kubelet") || writes > 0 {
		t.Errorf("got %v after %d writes, want a refusal and none", err, writes)
	}
}
