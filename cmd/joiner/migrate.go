package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/migrate"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/timing"
	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/engine/words"
)

const (
	// migratePatience bounds the wait for a new NodePool, and for PodDisruptionBudgets to recover.
	migratePatience = 5 * time.Minute
	// stopPatience bounds the undoing of a batch after ctrl+c. It allows for a Lease to run out.
	stopPatience = 30 * time.Second
)

// migration is one run of `joiner migrate`.
type migration struct {
	*forcing
	*session
	cmd                   *cobra.Command
	agentPool, class      string
	printPool, createPool bool
}

func newMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "migrate AGENTPOOL", Short: "Move an agent pool's pods onto NodePool nodes", Args: takes(1, 1),
		Long: `Move an agent pool's pods onto NodePool nodes. For each batch, new capacity is ready before
the first pod moves. The old nodes are left empty and cordoned: joiner prints the az commands that
delete their VMs, and never runs them.

ctrl+c or joiner reject stops it, and running it again carries on. It exits with 0 only if every
node of the agent pool is drained. With -o json it prints one line for each step.`,
		Example: `  joiner migrate apps --print-nodepool
  joiner migrate apps --create-nodepool --dry-run
  joiner migrate apps --batch 3 -o json`}
	m, flags := &migration{forcing: addForcing(cmd, apis.Migration), cmd: cmd}, cmd.Flags()
	cobra.CheckErr(flags.MarkHidden("wait")) // it always does
	flags.IntVar(&m.Request.Batch, "batch", 1, "how many nodes to drain at a time; 0 is all at once")
	flags.BoolVar(&m.printPool, "print-nodepool", false, "print a NodePool with the agent pool's labels and taints, and do nothing else")
	flags.BoolVar(&m.createPool, "create-nodepool", false, "create that NodePool first, unless there is one of its name")
	flags.StringVar(&m.class, "node-class", "", "the node class of that NodePool (default: that of the pool named default, or of the first)")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if m.agentPool = args[0]; m.Request.Batch < 0 {
			return usagef("--batch is a number of nodes, or 0 for all at once")
		} else if m.class != "" && !m.printPool && !m.createPool {
			return usagef("--node-class goes with --print-nodepool or --create-nodepool")
		} else if err := m.checkPin(); err != nil {
			return err
		}
		// Once it has started, the engine outlives ctrl+c, to undo the batch in progress.
		life, end := context.WithCancel(context.WithoutCancel(cmd.Context()))
		defer end()
		started := context.AfterFunc(cmd.Context(), end)
		m.session, err = m.open(life, engine.Config{Host: engine.Command, ReadOnly: m.dryRun || m.printPool}, neverLead)
		if started(); err != nil {
			return err
		}
		defer m.stop()
		return m.migrate(cmd.Context())
	}
	return cmd
}

func (m *migration) migrate(ctx context.Context) error {
	if _, err := m.settled(ctx); err != nil {
		return err
	}
	g, planner, err := m.group(ctx)
	if err != nil {
		return err
	}
	if m.printPool {
		return m.showPool(g)
	}
	if m.Pin, err = planner.Catalog.ReadPin(m.Pin); err != nil {
		return usageError{err}
	}
	if err := m.checkOverride(m.View().Banner.Context); err != nil {
		return err
	}
	if open := g.Open(); open != nil && m.dryRun {
		return fmt.Errorf("%s is migrating %s already; `joiner proposals %[1]s` shows it", open.Name, g.Name)
	} else if open != nil {
		m.Attend()
		if d := gate.Standing(open); d != nil && d.Verdict != apis.Reject {
			m.progress(gate.Show(open), "carrying on with "+open.Name)
			return m.carryOut(ctx, g, open.Name)
		}
		if _, err := m.halt(ctx, open.Name, "joiner migrate was run again"); err != nil {
			return err
		}
	}
	if m.createPool && planner.Snapshot.Pools.Get(g.Name) == nil {
		if g, planner, err = m.addPool(ctx, g, planner); err != nil {
			return err
		}
	}
	if m.dryRun {
		return m.start(ctx, g, planner, g.Survey(m.Pin, m.override != ""))
	}
	g, planner, survey, err := m.awaitGuards(ctx)
	if err != nil {
		return err
	}
	return m.start(ctx, g, planner, survey)
}

func (m *migration) group(ctx context.Context) (*migrate.Group, *plan.Planner, error) {
	planner, err := m.Planner(ctx)
	if err != nil {
		return nil, nil, err
	}
	g, err := migrate.Find(planner, m.agentPool)
	return g, planner, err
}

// awaitGuards surveys the group once no PodDisruptionBudget is merely recovering, as it is just after a stop.
func (m *migration) awaitGuards(ctx context.Context) (g *migrate.Group, planner *plan.Planner, survey migrate.Survey, err error) {
	var told string
	for end := time.Now().Add(migratePatience); ; _ = timing.Sleep(ctx, time.Second) {
		if g, planner, err = m.group(ctx); err != nil {
			return nil, nil, survey, err
		}
		survey = g.Survey(m.Pin, m.override != "")
		i := slices.IndexFunc(survey.Staying, func(s migrate.Stay) bool { return s.Passing })
		if i < 0 || time.Now().After(end) {
			return g, planner, survey, nil
		}
		if reason := survey.Staying[i].Reason; reason != told {
			told = reason
			m.progress(nil, "waiting, as "+reason)
		}
	}
}

func (m *migration) start(ctx context.Context, g *migrate.Group, planner *plan.Planner, survey migrate.Survey) error {
	m.Request.Nodes, m.Reason = survey.Moving, m.reason
	warnings := g.Warnings()
	if len(survey.Moving) > 0 {
		preview, err := m.PreviewOn(planner.Snapshot, m.Force)
		if err != nil {
			return err
		}
		if err := m.confirmOverride(m.cmd, m.View().Banner.Context, preview.Guards); err != nil {
			return err
		}
		m.Shown, warnings = preview.Change, append(warnings, preview.Warnings...)
	}
	if err := m.showPlan(g, survey, warnings); err != nil || m.dryRun {
		return err
	}
	if len(survey.Moving) == 0 {
		return m.conclude(ctx, g, nil, nil)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// A proposal whose reply ctrl+c cut off could not be stopped.
	storing, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
	defer cancel()
	_, id, err := m.Submit(storing, m.Force)
	if err != nil {
		return err
	}
	return m.carryOut(ctx, g, id)
}

// carryOut follows the proposal to its end, or stops it on ctrl+c.
func (m *migration) carryOut(ctx context.Context, g *migrate.Group, id string) error {
	p, err := follow(ctx, m.session, id, func(p *view.Proposal) { m.progress(p, progressLine(p)) })
	after, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
	defer cancel()
	if ctx.Err() != nil {
		m.progress(p, "stopping "+id)
		if p, err = m.halt(after, id, "joiner migrate was interrupted"); err == nil && p.Status.Phase != apis.Done {
			err = errors.New("stopped; run it again to carry on")
		}
	}
	return m.conclude(after, g, p, err)
}

// halt rejects a migration, unless it has ended, and waits until its batch is undone.
func (m *migration) halt(ctx context.Context, id, why string) (p *view.Proposal, err error) {
	over := func(v *view.View) bool {
		p, _ = findProposal(v, id)
		return p != nil && p.Status.Phase.Finished()
	}
	if _, err := m.Do(ctx, view.Reject{Shown: &view.Proposal{ID: id}, Reason: why}); err != nil && !over(m.View()) {
		return p, fmt.Errorf("cannot stop %s: %w", id, err)
	}
	if _, err := m.Await(ctx, over); err != nil {
		return p, fmt.Errorf("%s is rejected, and the next joiner that acts undoes its batch", id)
	}
	return p, nil
}

// conclude reports where the group stands. p is nil if nothing was left to move.
func (m *migration) conclude(ctx context.Context, g *migrate.Group, p *view.Proposal, failure error) error {
	failure = errors.Join(failure, seeThrough(ctx, m.cmd, m.session))
	survey := migrate.Survey{Moving: []string{}, Drained: []string{}, Staying: []migrate.Stay{}}
	// The group is gone if Cluster Autoscaler has removed every drained node already.
	if now, _, err := m.group(ctx); err == nil {
		g, survey = now, now.Survey(m.Pin, false)
	} else if !errors.As(err, new(gate.InputError)) {
		return errors.Join(failure, err)
	}
	if p != nil { // another joiner's cordon may not have reached this one's watch
		survey.Moving = slices.DeleteFunc(survey.Moving, func(name string) bool {
			late := slices.Contains(p.Status.Removed, name)
			if late {
				survey.Drained = append(survey.Drained, name)
			}
			return late
		})
	}
	if left := len(survey.Moving) + len(survey.Staying); failure == nil && left > 0 {
		failure = fmt.Errorf("agent pool %s still has %s to drain", g.Name, words.Count(left, "node"))
	}
	return errors.Join(m.showResult(g, survey, p, failure), failure)
}

// addPool creates the group's NodePool and waits until it can launch. A dry run only plans with it.
func (m *migration) addPool(ctx context.Context, g *migrate.Group, planner *plan.Planner) (*migrate.Group, *plan.Planner, error) {
	pool, err := g.NodePool(m.class)
	if err != nil {
		return nil, nil, err
	}
	snap := *planner.Snapshot
	at := len(slices.DeleteFunc(slices.Clone(snap.Pools), func(p *karpv1.NodePool) bool { return p.Name > pool.Name }))
	snap.Pools = slices.Insert(slices.Clone(snap.Pools), at, pool)
	planner = plan.New(&snap, planner.Catalog, planner.Now)
	if problem := planner.PoolProblem(pool.Name); problem != "" {
		return nil, nil, fmt.Errorf("NodePool %s could not launch, as %s; see --node-class and --print-nodepool", pool.Name, problem)
	}
	if !m.dryRun {
		if err := m.CreatePool(ctx, pool.DeepCopy(), migratePatience); err != nil {
			return nil, nil, err
		}
		m.progress(nil, "created NodePool "+pool.Name)
	}
	g, err = migrate.Find(planner, m.agentPool)
	return g, planner, err
}
