// Package rig sets up the lab that `make lab` and the end-to-end tests share: a
// real control plane with joiner's CRDs, NAP's pools, inflate, and `joiner emulate`.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/engine/apis"
)

// Options say what to leave out or change. The zero value is the whole lab.
type Options struct {
	controlplane.Options
	// BootTime is how long a VM takes to join; zero means a second.
	BootTime time.Duration
	// NoOwnCRDs leaves out joiner's two CRDs, as on a cluster that has never met it.
	NoOwnCRDs bool
	// NoPools leaves out the NodePools and their classes.
	NoPools bool
	// NoEmulator leaves out `joiner emulate`, and with it the system nodes and the kubelets.
	NoEmulator bool
}

// Rig is a running lab. Stop ends all of it.
type Rig struct {
	*controlplane.ControlPlane
	// Joiner is the path of the binary, freshly built.
	Joiner string
	// EmulatorURL is the value for --emulator.
	EmulatorURL string
	Emulator    *controlplane.Process
}

// Start builds joiner and returns once everything is ready.
func Start(ctx context.Context, options Options) (*Rig, error) {
	joiner, err := controlplane.Build("cmd/joiner")
	if err != nil {
		return nil, err
	}
	cp, err := controlplane.Start(ctx, options.Options)
	if err != nil {
		return nil, err
	}
	r := &Rig{ControlPlane: cp, Joiner: joiner}
	if err = r.furnish(ctx, options); err == nil && !options.NoEmulator {
		err = r.Emulate(ctx, cmp.Or(options.BootTime, time.Second))
	}
	if err != nil {
		cp.Stop()
		return nil, err
	}
	return r, nil
}

func (r *Rig) furnish(ctx context.Context, options Options) error {
	crds := apis.KarpenterCRDs()
	if !options.NoOwnCRDs {
		crds = slices.Concat(crds, apis.OwnCRDs())
	}
	if err := r.InstallCRDs(ctx, crds...); err != nil {
		return err
	}
	objs := []client.Object{sample.Inflate(0)}
	for _, ds := range sample.DaemonSets() {
		objs = append(objs, ds)
	}
	if !options.NoPools {
		objs = append(objs, sample.Pools()...)
	}
	return r.Ensure(ctx, objs...)
}

// Emulate starts `joiner emulate`, in a lab that was started without it.
func (r *Rig) Emulate(ctx context.Context, bootTime time.Duration) error {
	ports, err := controlplane.FreePorts(1)
	if err != nil {
		return err
	}
	address := "127.0.0.1:" + ports[0]
	r.EmulatorURL = "http://" + address
	r.Emulator, err = r.Spawn("emulate", r.Command(context.Background(), r.Joiner, "emulate", "--kubeconfig", r.Kubeconfig("emulator"),
		"--listen", address, "--boot-time", bootTime.String(), "--heartbeat", controlplane.Heartbeat.String()))
	if err != nil {
		return err
	}
	return r.Emulator.Await(ctx, func(ctx context.Context) error {
		_, err := r.Ask(ctx, http.MethodGet, "/sandbox/vms", nil)
		return err
	})
}

// Ask calls one of the emulator's own endpoints, which `joiner emulate --help` lists, and returns its answer.
func (r *Rig) Ask(ctx context.Context, method, path string, query url.Values) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, r.EmulatorURL+path+"?"+query.Encode(), nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, body)
	}
	return strings.TrimSpace(string(body)), err
}
