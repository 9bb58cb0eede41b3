package main

import (
	"context"
	"errors"
	"io"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

// serveCluster puts an empty simulated cluster on loopback, and returns the flag that reaches it as ada.
func serveCluster(t *testing.T) (*sim.Cluster, *httptest.Server, string) {
	c := sim.New()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { c.Run(ctx) })
	server := httptest.NewTLSServer(c)
	t.Cleanup(func() { cancel(); running.Wait(); server.Close() })
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "lab", Contexts: map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "ada"}},
		Clusters:  map[string]*clientcmdapi.Cluster{"lab": {Server: server.URL, InsecureSkipTLSVerify: true}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"ada": {Token: "ada"}},
	}, path); err != nil {
		t.Fatal(err)
	}
	return c, server, "--kubeconfig=" + path
}

func exits(t *testing.T, want int, says string, args ...string) {
	t.Helper()
	stdout, stderr, status := offline("", args...)
	if status != want || !strings.Contains(stdout+stderr, says) {
		t.Errorf("joiner %v exited with %d, want %d and %q:\n%s%s", args, status, want, says, stdout, stderr)
	}
}

func TestEachFirstObstacleNamesTheNextStep(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	exits(t, 1, "no kubeconfig found\nRun `az aks get-credentials`", "status")
	exits(t, 1, "joiner demo", "--kubeconfig", filepath.Join(t.TempDir(), "none"))

	c, server, kubeconfig := serveCluster(t)
	exits(t, 2, "kubectl config get-contexts", "status", kubeconfig, "--context=nope")
	exits(t, 0, "lab\n", "__complete", "status", kubeconfig, "--context", "")
	for says, current := range map[string]string{"no current context": "", "context lab names no cluster": "lab"} {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		if err := clientcmd.WriteToFile(clientcmdapi.Config{CurrentContext: current, Contexts: map[string]*clientcmdapi.Context{"lab": {Cluster: "gone"}}}, path); err != nil {
			t.Fatal(err)
		}
		exits(t, 1, says, "status", "--kubeconfig", path)
	}
	exits(t, 0, "run `joiner install`", "status", kubeconfig)
	exits(t, 1, "run `joiner install`", "run", kubeconfig, "--emulator=http://127.0.0.1:1")
	if writes := c.Writes("ada"); writes != 0 {
		t.Errorf("looking made %d writes", writes)
	}
	exits(t, 1, "run `joiner install`", "pause", kubeconfig)

	server.Close()
	exits(t, 1, "cannot reach the cluster at "+server.URL, "status", kubeconfig)
}

func TestBadUsageExitsWithTwoBeforeAnyConnection(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	for says, args := range map[string][]string{
		"did you mean status":        {"stats"},
		"wrong number of arguments":  {"approve"},
		"unknown kind":               {"pause", "scaleup"},
		"such as 90s, 30m":           {"pause", "--for", "30"},
		"unknown preset":             {"demo", "--mode", "manual"},
		"use `joiner pause`":         {"mode", "drift", "paused"},
		"for the whole cluster":      {"mode", "--pool", "gpu", "--ceiling", "10"},
		"go with ask":                {"mode", "drift", "auto", "--under", "2"},
		"ask about pod/NAME":         {"why", "web"},
		"cannot go with --readonly":  {"--lead", "--readonly"},
		"no number of replicas":      {"inflate", "six"},
		"--count must be at least 1": {"scale-up", "--count", "0"},
		"on-demand or spot":          {"scale-up", "--capacity-type", "cheap"},
		`unknown command "bsh"`:      {"completion", "bsh"},
		"did you mean pause":         {"help", "paus"},
		"name a shell":               {"completion"},
		"give the mode too":          {"mode", "drift"},
		"--pool goes with a mode":    {"mode", "--pool", "gpu"},
		"from 0 to 100 percent":      {"mode", "supervised", "--min-saving", "200"},
		"goes with --live":           {"plan", "-f", "-", "--context", "prod"},
		"no address to serve at":     {"run", "--metrics-addr", "8080"},
		"http or https URL":          {"run", "--webhook-url", "hooks.example"},
	} {
		exits(t, 2, says, args...)
	}
}

func TestInstallSuperviseAndUninstall(t *testing.T) {
	c, _, kubeconfig := serveCluster(t)
	exits(t, 0, "Dry run", "install", "--default-pools", "--dry-run", kubeconfig)
	if writes := c.Writes("ada"); writes != 0 {
		t.Errorf("a dry run made %d writes", writes)
	}
	exits(t, 0, "system-surge", "install", "--default-pools", kubeconfig)
	exits(t, 0, "kept", "install", "--default-pools", kubeconfig)

	exits(t, 2, "the cluster has default, system-surge", "pause", "--pool", "gpu", kubeconfig)
	exits(t, 2, "the cluster has default, system-surge", "resume", "--pool", "gpu", kubeconfig)
	exits(t, 0, "paused everything until", "pause", "--for", "30m", "--reason", "red \x1b[31malert", kubeconfig)
	exits(t, 1, "wider than drift", "resume", "drift", kubeconfig)
	exits(t, 0, "red \ufffd[31malert", "status", kubeconfig)
	exits(t, 0, "resumed everything", "resume", kubeconfig)
	exits(t, 0, "scale-up under $2.000/h", "mode", "scale-up", "ask", "--under", "$2", kubeconfig)
	exits(t, 2, "must be a price", "mode", "--ceiling", "-1", kubeconfig)
	if s := offlineJSON[apis.SupervisionSpec](t, "", "mode", kubeconfig); s.Preset != apis.Guarded || len(s.Rules) != 1 || s.Rules[0].UnderPerHour != 2 {
		t.Errorf("the settings are %+v", s)
	}
	if events := offlineJSON[[]view.Event](t, "", "history", kubeconfig); len(events) != 3 || events[0].Action != "paused" || events[0].By != "ada" {
		t.Errorf("the history is %+v", events)
	}

	exits(t, 0, "created default/inflate", "inflate", "2", kubeconfig)
	exits(t, 1, "no joiner leads", "scale-up", "--count", "1", kubeconfig)
	exits(t, 0, "Standard_D8as_v5", "scale-up", "--size", "Standard_D8as_v5", "--dry-run", kubeconfig)
	exits(t, 0, "Standard_D8as_v5", "scale-up", "--size", "d8as_v5", "--dry-run", kubeconfig)
	exits(t, 0, "in westus2-2", "scale-up", "--count", "1", "--zone", "2", "--dry-run", kubeconfig)
	exits(t, 2, "has no size D9", "scale-up", "--size", "D9", "--dry-run", kubeconfig)
	exits(t, 2, "there is no pod", "why", "pod/nope", kubeconfig)
	exits(t, 2, "there is no proposal", "approve", "up-nope", kubeconfig)
	if r := offlineJSON[result](t, "", "mode", "guarded", "--ceiling", "10", kubeconfig); r.Message != "set the preset to guarded; set the ceiling to $10.00/h" {
		t.Errorf("two settings give %+v", r)
	}
	exits(t, 0, "deleted default/inflate", "inflate", "0", kubeconfig)
	exits(t, 0, "system-surge", "__complete", "pause", kubeconfig, "--pool", "")

	exits(t, 0, "proposals.joiner.sh", "uninstall", kubeconfig)
	exits(t, 0, "system-surge", "status", kubeconfig)
	exits(t, 1, "run `joiner install`", "history", kubeconfig)
}

func TestTheTourPlaysEveryStepInEveryMode(t *testing.T) {
	for _, preset := range []string{"supervised", "guarded", "auto"} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			if err := playTour(t.Context(), &out, engine.Config{Host: engine.Console}, preset); err != nil {
				t.Fatalf("%v\n%s", err, &out)
			}
			mentions(t, out.String(), "5 pods planned together", "SKU: 1 × Standard_D", "0 pending, 6 inflate running", "0 inflate running, 0 managed nodes",
				"(consolidation)", "(drift)", "launch", "removal")
			if _, rollout, _ := strings.Cut(out.String(), "is rolled out"); strings.Contains(rollout, "(scale-up)") {
				t.Errorf("the roll-out stranded a pod:%s", rollout)
			}
			if asked := strings.Count(out.String(), "approved by you"); (asked == 0) != (preset == "auto") {
				t.Errorf("mode %s asked %d times", preset, asked)
			}
		})
	}
}

func TestTheTourFailsWhenAStepDoesNotHappen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		never := engine.Config{Host: engine.Console, BatchIdle: 100 * tourStepLimit, BatchMax: 100 * tourStepLimit}
		if err := playTour(t.Context(), &strings.Builder{}, never, "supervised"); !errors.Is(err, context.DeadlineExceeded) || exitStatus(err) != 1 {
			t.Errorf("got %v", err)
		}
	})
}

func TestCtrlCEndsAQuestion(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	terminal, keyboard := io.Pipe()
	defer keyboard.Close()
	cmd := &cobra.Command{}
	cmd.SetContext(ctx)
	cmd.SetIn(terminal)
	cmd.SetErr(io.Discard)
	if interrupt(); ask(cmd, "Sure?") != "" {
		t.Error("ctrl+c is an answer")
	}
}
