// Package e2e tests the joiner binary against a real control plane. The tests
// have the build tag e2e; this file is what they stand on.
package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
)

// patience bounds one wait or command. Karpenter alone needs a minute for some steps.
const patience = 2 * time.Minute

// Lab is one test's own lab. Its methods fail the test instead of returning errors.
type Lab struct {
	*rig.Rig
	t *testing.T
}

// Start gives t a lab that ends with it. If t fails, the cluster's state and the logs are printed.
func Start(t *testing.T, options rig.Options) *Lab {
	t.Helper()
	r, err := rig.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	l := &Lab{r, t}
	t.Cleanup(r.Stop)
	t.Cleanup(func() {
		if t.Failed() {
			l.dump()
		}
	})
	return l
}

func (l *Lab) dump() {
	for _, kinds := range []string{"nodes,nodepools,nodeclaims,pods", "proposals"} {
		state := l.As(controlplane.Admin).try(l.Kubectl, "get", kinds, "--output=wide")
		l.t.Logf("%s:\n%s%s", kinds, state.Stdout, state.Stderr)
	}
	for _, p := range l.Processes() {
		lines := 60
		if p.Name == "etcd" || strings.HasPrefix(p.Name, "kube-") {
			lines = 3
		}
		l.t.Logf("log of %s:\n%s", p.Name, p.Tail(lines))
	}
}

// Must fails the test if err is not nil.
func (l *Lab) Must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// Eventually waits until check returns nil, and otherwise fails with what and check's last error.
func (l *Lab) Eventually(what string, check func() error) {
	l.t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			l.t.Fatalf("waited %v until %s: %v", patience, what, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// Consistently fails unless check returns nil throughout a period.
func (l *Lab) Consistently(what string, period time.Duration, check func() error) {
	l.t.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		if err := check(); err != nil {
			l.t.Fatalf("expected that %s: %v", what, err)
		}
	}
}

// Count returns a check that there are n objects of list's kind. The check leaves them in list.
func (l *Lab) Count(list client.ObjectList, n int, options ...client.ListOption) func() error {
	return func() error {
		if err := l.Client.List(l.t.Context(), list, options...); err != nil {
			return err
		}
		if got := meta.LenList(list); got != n {
			return fmt.Errorf("%T has %d items, not %d", list, got, n)
		}
		return nil
	}
}

// Running returns a check that the Deployment default/name has exactly n pods, all ready.
func (l *Lab) Running(name string, n int32) func() error {
	return func() error {
		var d appsv1.Deployment
		if err := l.Client.Get(l.t.Context(), client.ObjectKey{Namespace: corev1.NamespaceDefault, Name: name}, &d); err != nil {
			return err
		}
		if d.Status.Replicas != n || d.Status.ReadyReplicas != n {
			return fmt.Errorf("%s has %d of %d pods ready, not %d", name, d.Status.ReadyReplicas, d.Status.Replicas, n)
		}
		return nil
	}
}

// VMs returns the names of the emulator's VMs.
func (l *Lab) VMs() []string {
	l.t.Helper()
	names, err := l.Ask(l.t.Context(), http.MethodGet, "/sandbox/vms", nil)
	l.Must(err)
	return strings.Fields(names)
}

// Scene stages one of the scenes that `joiner emulate --help` lists, and returns its account of what it did.
func (l *Lab) Scene(name string, query url.Values) string {
	l.t.Helper()
	account, err := l.Ask(l.t.Context(), http.MethodPost, "/sandbox/scenes/"+name, query)
	l.Must(err)
	return account
}

// User runs programs with one user's kubeconfig.
type User struct {
	lab  *Lab
	name string
}

// As acts as one of controlplane.Admins, of Options.Users, or a ServiceAccount.
func (l *Lab) As(user string) User { return User{l, user} }

// Result is what a command printed and how it exited.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares any program to run as the user.
func (u User) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := u.lab.Command(ctx, program, args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+u.lab.Kubeconfig(u.name))
	return cmd
}

// StartEngine starts `joiner run` in the background, aimed at the emulator if there is one.
func (u User) StartEngine(args ...string) *controlplane.Process {
	u.lab.t.Helper()
	if u.lab.EmulatorURL != "" {
		args = append([]string{"--emulator", u.lab.EmulatorURL}, args...)
	}
	p, err := u.lab.Spawn("joiner", u.Command(context.Background(), u.lab.Joiner, append([]string{"run"}, args...)...))
	u.lab.Must(err)
	return p
}

// Joiner runs a joiner command that must succeed, and returns its standard output.
func (u User) Joiner(args ...string) string {
	u.lab.t.Helper()
	return u.succeed(u.lab.Joiner, args)
}

// Kubectl runs a kubectl command that must succeed, and returns its standard output.
func (u User) Kubectl(args ...string) string {
	u.lab.t.Helper()
	return u.succeed(u.lab.Kubectl, args)
}

// TryJoiner runs a joiner command that may fail.
func (u User) TryJoiner(args ...string) Result { return u.try(u.lab.Joiner, args...) }

// TryKubectl runs a kubectl command that may fail.
func (u User) TryKubectl(args ...string) Result { return u.try(u.lab.Kubectl, args...) }

func (u User) succeed(program string, args []string) string {
	u.lab.t.Helper()
	result := u.try(program, args...)
	if result.Code != 0 {
		u.lab.t.Fatalf("%s %v as %s exited with %d:\n%s%s", program, args, u.name, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func (u User) try(program string, args ...string) Result {
	// Not the test's context, which has ended by the time that dump runs.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := u.Command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		u.lab.t.Errorf("run %s: %v", program, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}
