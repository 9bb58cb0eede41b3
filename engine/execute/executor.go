// Package execute turns what the planners want into stored proposals, and carries out those
// that the gate lets through. It checks each again just before acting, and records every step
// in the proposal first, so that any Lease holder can carry on where another was killed.
package execute

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/events"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/timing"
)

// Config is what an executor works with.
type Config struct {
	Watcher *cluster.Watcher
	// Current waits until it is safe to act, and returns the cluster as plans should see it.
	Current func(context.Context) (*cluster.Snapshot, error)
	Catalog *catalog.Store
	Outlook *Outlook
	// Companion is true if a Karpenter launches the claims and acts on whatever is in auto mode.
	Companion bool
	// Raises is false for a process that only sees decided proposals through. Even that one raises
	// them while Karpenter is held for ask mode, as it keeps the Lease from any that would.
	Raises   bool
	Events   *events.Recorder
	Observer Observer
	Log      *slog.Logger
}

// Observer hears of what an executor does. Its methods must not block.
type Observer interface {
	// Waiting is called when a proposal starts to wait for an operator.
	Waiting(*apis.Proposal)
	Finished(*apis.Proposal)
	Created(p *apis.Proposal, pool string)
	Disrupted(p *apis.Proposal, n *cluster.Node)
	Gone(*cluster.Node)
}

type executor struct {
	Config
	// buying is held from the snapshot that a launch is planned on until its claims exist,
	// so that the two lanes never spend the same limit or quota.
	buying chan struct{}
	// began is when this process took over.
	began time.Time
}

// deadline ends a wait that started at since. Time without a leader does not count, as nothing could advance then.
func (x *executor) deadline(since time.Time, patience time.Duration) time.Time {
	if since.Before(x.began) {
		since = x.began
	}
	return since.Add(patience)
}

// lane works through one group of kinds. Scale-ups have their own, so nothing holds them up.
type lane struct {
	*executor
	scaleUp bool
	again   time.Time
	// tried is when, and on which snapshot, each proposal last could not begin a wave.
	tried map[string]attempt
	// revised is when each proposal's plan was last written.
	revised map[string]time.Time
	// refuted holds, by key, the actions of the outlook that could not have started.
	refuted map[string]*disrupt.Action
	// claims are those of the last pass, to notice which have gone.
	claims map[string]*cluster.Node
}

type attempt struct {
	at time.Time
	// first is when the present run of failed attempts began.
	first   time.Time
	version uint64
}

const (
	// pace keeps a busy cluster from making a pass for every pod.
	pace       = 20 * time.Millisecond
	retryAfter = time.Second
)

// Run acts until ctx ends. Only the Lease holder may call it.
func Run(ctx context.Context, cfg Config) {
	x := &executor{Config: cfg, buying: make(chan struct{}, 1), began: time.Now()}
	var wg crash.WaitGroup
	for _, scaleUp := range []bool{true, false} {
		l := &lane{executor: x, scaleUp: scaleUp, tried: map[string]attempt{}, revised: map[string]time.Time{}, refuted: map[string]*disrupt.Action{}}
		wg.Go(func() { l.run(ctx) })
	}
	wg.Wait()
}

func (l *lane) run(ctx context.Context) {
	for {
		changed, updated := l.Watcher.Changed(), l.Outlook.Updated()
		snap, err := l.Current(ctx)
		if err != nil {
			return
		}
		l.again = time.Time{}
		l.pass(ctx, snap)
		if timing.Sleep(ctx, pace) != nil {
			return
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-updated:
		case <-timing.At(l.again):
		}
	}
}

func (l *lane) pass(ctx context.Context, snap *cluster.Snapshot) {
	if !l.scaleUp {
		l.check(ctx, "answer spot evictions", l.answerEvictions(ctx, snap))
	}
	open := map[string]bool{}
	for _, p := range snap.Proposals {
		if l.owns(p.Spec.Kind) && !p.Status.Phase.Finished() {
			open[p.Name] = true
			l.check(ctx, "advance proposal "+p.Name, l.advance(ctx, snap, p))
		}
	}
	forget(l.tried, open)
	forget(l.revised, open)
	snap, err := l.Current(ctx)
	if err != nil {
		return
	}
	if l.Raises || companion.Asked(snap.Pools) {
		l.check(ctx, "raise proposals", l.raise(ctx, snap))
	}
	if !l.scaleUp {
		l.check(ctx, "tidy up", l.tidy(ctx, snap))
	}
}

func forget[V any](m map[string]V, open map[string]bool) {
	for name := range m {
		if !open[name] {
			delete(m, name)
		}
	}
}

func (l *lane) owns(kind apis.Kind) bool { return l.scaleUp == (kind == apis.ScaleUp) }

// check schedules another try after an error. A conflict only means that newer data is on its way.
func (l *lane) check(ctx context.Context, what string, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	l.wake(time.Now().Add(retryAfter))
	if !apierrors.IsConflict(err) {
		l.Log.Warn("cannot "+what, "error", err)
	}
}

func (l *lane) wake(at time.Time) { l.again = timing.Earlier(l.again, at) }

func (l *lane) advance(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal) error {
	if behind, err := l.missesClaims(ctx, snap, p); behind || err != nil {
		l.wake(time.Now().Add(retryAfter))
		return err
	}
	ruling := l.judge(snap, p)
	switch {
	case p.Status.Wave != nil && l.scaleUp:
		return l.followScaleUp(ctx, snap, p, ruling)
	case p.Status.Wave != nil:
		return l.followWave(ctx, snap, p, ruling)
	case ruling.Phase != apis.Running:
		return l.hold(ctx, p, ruling)
	case l.Companion && p.Spec.Decision == nil && !l.policy(snap).Asks(p.Spec.Kind, p.Spec.Pools):
		return l.finish(ctx, p, apis.Withdrawn, "left to Karpenter, as the mode is auto")
	}
	// A wave that could not begin is costly to work out, so it is tried again only now and then.
	if last, ok := l.tried[p.Name]; ok {
		due := last.at.Add(time.Minute)
		if last.version != snap.Version {
			due = last.at.Add(retryAfter)
		}
		if time.Now().Before(due) {
			l.wake(due)
			return nil
		}
		// It is likely to be blocked still, which needs no lock to find out.
		if _, err := nextStep(plan.New(snap, l.Catalog.Get(), time.Now()), p); errors.As(err, new(notYet)) {
			return l.cannotBegin(ctx, snap, p, err)
		}
	}
	return l.begin(ctx, p.Name)
}

// postpone spaces out the attempts to begin a wave of p.
func (l *lane) postpone(snap *cluster.Snapshot, p *apis.Proposal) {
	now := time.Now()
	l.tried[p.Name] = attempt{at: now, first: cmp.Or(l.tried[p.Name].first, now), version: snap.Version}
	l.wake(now.Add(time.Minute))
}

func (x *executor) policy(snap *cluster.Snapshot) gate.Policy {
	return gate.Policy{SupervisionSpec: snap.Settings(), Now: time.Now(), Companion: x.Companion}
}

// judge rules on p, which is about to launch the given nodes, if any.
func (l *lane) judge(snap *cluster.Snapshot, p *apis.Proposal, launch ...*plan.Node) gate.Ruling {
	policy := l.policy(snap)
	var c gate.Circumstances
	for _, n := range launch {
		c.Into = append(c.Into, n.Pool)
	}
	if policy.CeilingPerHour > 0 {
		cat := l.Catalog.Get()
		for _, n := range snap.Nodes {
			switch {
			case n.Pool == "" || n.Deleting:
			case n.Launched():
				c.CostPerHour += cat.OfferingOf(n).PricePerHour
			default:
				c.CostPerHour += dearest(cat.OfferingOf(n).PricePerHour, n.Offerings)
			}
		}
	}
	if last := lastFinished(snap, p.Spec.Key); last != nil && last.Status.Phase == apis.Failed && paced(p.Spec.Kind) {
		if until := gate.Ended(last).Add(cautionFor); p.Spec.Kind == apis.Drift || policy.Now.Before(until) {
			c.Caution = "waits for approval, as " + last.Name + " failed: " + last.Status.Message
			if policy.Now.Before(until) {
				l.wake(until)
			}
		}
	}
	ruling := policy.Judge(p, c)
	l.wake(ruling.Again)
	return ruling
}

// hold records why a proposal with no wave in progress may not proceed.
func (l *lane) hold(ctx context.Context, p *apis.Proposal, ruling gate.Ruling) error {
	if ruling.Phase == apis.Rejected {
		return l.finish(ctx, p, apis.Rejected, ruling.Message)
	}
	_, err := l.edit(ctx, p, func(p *apis.Proposal) {
		p.Status.Phase, p.Status.Message = ruling.Phase, ruling.Message
		if d := p.Spec.Decision; d != nil && gate.Standing(p) == nil {
			p.Spec.SetDecision(nil)
			p.Status.Changed = d.By + " answered an earlier revision"
		} else if d != nil && ruling.Phase == apis.Waiting {
			// An approval freezes the plan, so one that cannot run must not stand in the way of the next.
			p.Spec.SetDecision(nil)
			p.Status.Changed = "it " + ruling.Message
		}
	})
	return err
}

func (x *executor) finish(ctx context.Context, p *apis.Proposal, phase apis.Phase, message string) error {
	_, err := x.edit(ctx, p, func(p *apis.Proposal) { end(p, phase, message) })
	return err
}

func end(p *apis.Proposal, phase apis.Phase, message string) {
	p.Status.Phase, p.Status.Message, p.Status.Wave, p.Status.Finished = phase, message, nil, new(metav1.Now())
}

// edit writes a proposal if nobody else has since it was read, and announces a new phase or a new question.
func (x *executor) edit(ctx context.Context, p *apis.Proposal, change func(*apis.Proposal)) (*apis.Proposal, error) {
	next, err := cluster.Edit(ctx, x.Watcher, p, change)
	asksAgain := next.Status.Phase == apis.Waiting && p.Spec.Decision != nil && next.Spec.Decision == nil
	if err == nil && (next.Status.Phase != p.Status.Phase || asksAgain) {
		x.announce(next)
	}
	return next, err
}

func (cfg *Config) announce(p *apis.Proposal) {
	if p.Status.Phase == "" {
		return
	}
	cfg.Log.Info("proposal", "id", p.Name, "kind", p.Spec.Kind, "phase", p.Status.Phase, "summary", p.Spec.Change.Summary,
		"pricePerHour", float64(p.Spec.Change.PricePerHour), "by", p.Status.AllowedBy, "message", p.Status.Message)
	if p.Status.Phase == apis.Waiting {
		cfg.Observer.Waiting(p)
	} else if p.Status.Phase.Finished() {
		cfg.Observer.Finished(p)
	}
}
