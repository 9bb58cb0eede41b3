// Package controlplane runs etcd, kube-apiserver, kube-controller-manager and
// kube-scheduler on loopback for tests and benchmarks, with Karpenter if
// wanted. It has no kubelets of its own: see RunKubelets and `joiner emulate`.
package controlplane

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/sim"
)

// Heartbeat is how often kubelets need to renew their Leases here. It is far
// longer than usual, so that a thousand nodes do not keep the API server busy.
const Heartbeat = 5 * time.Minute

// Options are what differs between control planes.
type Options struct {
	// Users get a token, and no rights until they are granted some. Admins always exist.
	Users []string
	// Audit records who made each request; see AuditLog.
	Audit bool
}

// ControlPlane is a running control plane.
type ControlPlane struct {
	// Dir holds its data, logs and kubeconfigs, until Stop.
	Dir string
	// URL is the API server's.
	URL string
	// Client acts as Admin.
	Client client.WithWatch
	// Kubectl is the path of kubectl.
	Kubectl string

	programs    map[string]string
	etcdURL     string
	controllers *Process

	mu        sync.Mutex
	tokens    map[string]string
	processes []*Process
	cleanups  []func()
}

// Start returns once the API server is ready. Ctx bounds only the start; call Stop afterwards.
func Start(ctx context.Context, options Options) (*ControlPlane, error) {
	paths, err := programs()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "joiner-lab-")
	if err != nil {
		return nil, err
	}
	cp := &ControlPlane{Dir: dir, Kubectl: paths["kubectl"], programs: paths, tokens: map[string]string{}}
	if err := cp.start(ctx, options); err != nil {
		cp.Stop()
		return nil, err
	}
	return cp, nil
}

func (cp *ControlPlane) start(ctx context.Context, options Options) error {
	disarm, err := onOurDeath(`sleep 1; rm -rf -- "$1"`, cp.Dir)
	if err != nil {
		return err
	}
	cp.onStop(disarm)
	ports, err := FreePorts(3)
	if err != nil {
		return err
	}
	cp.URL, cp.etcdURL = "https://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	peerURL := "http://127.0.0.1:" + ports[2]
	if _, err := cp.run("etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--quota-backend-bytes=8000000000", "--log-level=warn",
		"--listen-client-urls="+cp.etcdURL, "--advertise-client-urls="+cp.etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL); err != nil {
		return err
	}
	if err := cp.startAPIServer(ctx, ports[0], options); err != nil {
		return err
	}
	if cp.Client, err = cluster.NewClient(cp.Config(Admin)); err != nil {
		return err
	}
	if _, err := cp.run("kube-scheduler", cp.componentFlags("kube-scheduler")...); err != nil {
		return err
	}
	return cp.StartControllers()
}

func (cp *ControlPlane) startAPIServer(ctx context.Context, port string, options Options) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}
	if err := errors.Join(cp.write("sa.key", signingKey), cp.issueCredentials(options.Users)); err != nil {
		return err
	}
	flags := []string{
		"--etcd-servers=" + cp.etcdURL, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + certFile, "--tls-private-key-file=" + keyFile,
		"--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key", "--service-account-issuer=" + cp.URL,
		"--token-auth-file=" + tokenFile, "--authorization-mode=RBAC", "--disable-admission-plugins=ServiceAccount", "--allow-privileged",
	}
	if options.Audit {
		if err := cp.write("audit.yaml", []byte(auditPolicy)); err != nil {
			return err
		}
		flags = append(flags, "--audit-policy-file=audit.yaml", "--audit-log-path="+auditFile)
	}
	server, err := cp.run("kube-apiserver", flags...)
	if err != nil {
		return err
	}
	api, err := kubernetes.NewForConfig(cp.Config(Admin))
	if err != nil {
		return err
	}
	return server.Await(ctx, func(ctx context.Context) error {
		return errors.Join(api.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(),
			api.RESTClient().Get().AbsPath("/api/v1/namespaces/default").Do(ctx).Error())
	})
}

// StartControllers starts kube-controller-manager again after StopControllers or Load.
func (cp *ControlPlane) StartControllers() (err error) {
	cp.controllers, err = cp.run("kube-controller-manager", append(cp.componentFlags("kube-controller-manager"),
		"--node-monitor-grace-period="+(6*Heartbeat).String(), "--node-monitor-period=1s",
		"--controllers="+strings.Join([]string{
			"deployment", "replicaset", "daemonset", "statefulset", "job", "disruption", "garbagecollector", "podgc", "namespace",
			"nodelifecycle", "taint-eviction-controller", "clusterrole-aggregation", "persistentvolume-binder", "pv-protection", "pvc-protection",
		}, ","))...)
	return err
}

// StopControllers stops kube-controller-manager.
func (cp *ControlPlane) StopControllers() { cp.controllers.Kill() }

func (cp *ControlPlane) componentFlags(user string) []string {
	return []string{"--kubeconfig=" + cp.Kubeconfig(user), "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000"}
}

func (cp *ControlPlane) run(name string, args ...string) (*Process, error) {
	return cp.Spawn(name, cp.Command(context.Background(), cp.programs[name], args...))
}

// RunKubelets plays the kubelets of all Ready nodes, in this process, until Stop.
func (cp *ControlPlane) RunKubelets() *sim.Kubelets {
	kubelets := sim.NewKubelets(cp.Config("kubelet"))
	kubelets.Heartbeat = Heartbeat
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { kubelets.Run(ctx) })
	cp.onStop(func() {
		cancel()
		running.Wait()
	})
	return kubelets
}

// Processes returns every child that was started, oldest first.
func (cp *ControlPlane) Processes() []*Process {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	return slices.Clone(cp.processes)
}

func (cp *ControlPlane) onStop(cleanup func()) {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	cp.cleanups = append(cp.cleanups, cleanup)
}

// Stop kills every child and deletes Dir.
func (cp *ControlPlane) Stop() {
	cp.mu.Lock()
	cleanups := cp.cleanups
	cp.cleanups = nil
	cp.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	for _, p := range slices.Backward(cp.Processes()) {
		p.Kill()
	}
	if err := os.RemoveAll(cp.Dir); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
	}
}

func (cp *ControlPlane) write(name string, data []byte) error {
	return os.WriteFile(filepath.Join(cp.Dir, name), data, 0o600)
}
