package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/sim"
)

// commands are timed in this order. POD and NODE stand for names from the cluster, DUMP for a
// file of all of it, and ID for a new proposal.
var commands = []string{"version", "skus", "install --dry-run", "uninstall --dry-run", "status", "proposals", "history", "mode", "why pod/POD", "why node/NODE",
	"plan --live", "plan -f DUMP", "convert -f DUMP", "scale-up --count 2 --dry-run", "consolidate NODE --dry-run", "replace NODE --dry-run",
	"migrate apps --dry-run", "approve ID", "reject ID", "pause drift", "resume", "inflate 0"}

type row struct {
	what string
	took time.Duration
}

// bench is a loaded cluster that no joiner leads, and what has been timed on it.
type bench struct {
	*rig.Rig
	env  []string
	rows []row
}

func timeCluster(ctx context.Context, nodes, pods int) ([]row, error) {
	lab, err := rig.Start(ctx, rig.Options{NoEmulator: true, NoPools: true})
	if err != nil {
		return nil, err
	}
	defer lab.Stop()
	fmt.Fprintf(os.Stderr, "loading %d nodes and %d pods\n", nodes, pods)
	if err := lab.Load(ctx, nodes, pods); err != nil {
		return nil, err
	}
	b := &bench{Rig: lab, env: []string{"KUBECONFIG=" + lab.Kubeconfig(controlplane.Admin)}}
	for _, step := range []func(context.Context) error{b.timeCommands, b.timeConsole, b.timeDoctor} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return b.rows, nil
}

func (b *bench) record(what string, measure func() (time.Duration, error)) error {
	took, err := median(measure)
	b.rows = append(b.rows, row{what, took})
	return err
}

func (b *bench) run(ctx context.Context, program, args string) (out []byte, took time.Duration, err error) {
	cmd, problems := b.Command(ctx, program, strings.Fields(args)...), &strings.Builder{}
	cmd.Env, cmd.Stderr = append(cmd.Env, b.env...), problems
	began := time.Now()
	if out, err = cmd.Output(); err != nil {
		return nil, 0, fmt.Errorf("%s %s: %w: %.2000s%s", filepath.Base(program), args, err, out, problems)
	}
	return out, time.Since(began), nil
}

// propose stores a proposal that waits for an answer.
func (b *bench) propose(ctx context.Context) (string, error) {
	p := &apis.Proposal{ObjectMeta: metav1.ObjectMeta{Name: gate.NewID(apis.ScaleUp)}, Status: apis.ProposalStatus{Phase: apis.Waiting},
		Spec: apis.ProposalSpec{Kind: apis.ScaleUp, Pools: []string{"default"}, Revision: 1, Change: apis.Change{Summary: "a node"}}}
	return p.Name, b.Client.Create(ctx, p)
}

func (b *bench) timeCommands(ctx context.Context) error {
	var some corev1.PodList
	if err := b.Client.List(ctx, &some, client.Limit(1), client.InNamespace("team-00")); err != nil {
		return err
	}
	agent := sim.ReadyNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "aks-apps-0", Labels: map[string]string{aks.LabelAgentPool: "apps"}}})
	if err := b.Client.Create(ctx, agent); err != nil {
		return err
	}
	if _, _, err := b.run(ctx, b.Joiner, "install"); err != nil {
		return err
	}
	dump, _, err := b.run(ctx, b.Kubectl, "get -A -o json nodes,pods,deploy,ds,ns,nodepools,nodeclaims,aksnodeclasses")
	if err != nil {
		return err
	}
	pod, path := some.Items[0], filepath.Join(b.Dir, "dump.json")
	if err := os.WriteFile(path, dump, 0o600); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "its dump has %.1f MB\n", float64(len(dump))/1e6)
	for _, command := range commands {
		if err := b.record(command, func() (took time.Duration, err error) {
			var id string
			if strings.HasSuffix(command, "ID") {
				id, err = b.propose(ctx)
			}
			if err == nil {
				_, took, err = b.run(ctx, b.Joiner, strings.NewReplacer("POD", pod.Namespace+"/"+pod.Name, "NODE", pod.Spec.NodeName, "DUMP", path, "ID", id).Replace(command))
			}
			return took, err
		}); err != nil {
			return err
		}
	}
	return nil
}

// timeDoctor comes last, since the emulator that it needs shares the cores.
func (b *bench) timeDoctor(ctx context.Context) error {
	if err := b.Emulate(ctx, time.Second); err != nil {
		return err
	}
	return b.record("doctor", func() (time.Duration, error) {
		_, took, err := b.run(ctx, b.Joiner, "doctor --emulator "+b.EmulatorURL)
		return took, err
	})
}
