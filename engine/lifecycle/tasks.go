package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/crash"
)

// A failed task waits for twice as long each time, within Karpenter's bounds.
const shortestRetry, longestRetry = time.Second, time.Minute

// lastWords is how long a step may run on once its task is no longer offered. The usual cause is
// the step's own last write, which the watch can show before the reply comes.
const lastWords = 10 * time.Second

// runner owns the goroutines of all tasks. Only the loop calls its methods.
type runner struct {
	log     *slog.Logger
	running crash.WaitGroup
	// ended wakes the loop when a task has left its result in results.
	ended chan struct{}
	// sweeps holds the end of a pass for each kind of task.
	sweeps []func()
	next   time.Time

	mu      sync.Mutex
	results []func()
}

func newRunner(log *slog.Logger) *runner { return &runner{log: log, ended: make(chan struct{}, 1)} }

func (r *runner) wait() { r.running.Wait() }

// start runs work aside. What it returns is run by the loop, in collect.
func (r *runner) start(work func() (result func())) {
	r.running.Go(func() {
		result := work()
		r.mu.Lock()
		r.results = append(r.results, result)
		r.mu.Unlock()
		select {
		case r.ended <- struct{}{}:
		default:
		}
	})
}

func (r *runner) collect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, result := range r.results {
		result()
	}
	r.results = nil
}

func (r *runner) wakeAt(t time.Time) {
	if !t.IsZero() && (r.next.IsZero() || t.Before(r.next)) {
		r.next = t
	}
}

// endPass stops and forgets the tasks that were not offered, and returns when one is next due.
func (r *runner) endPass() (next time.Time) {
	for _, sweep := range r.sweeps {
		sweep()
	}
	next, r.next = r.next, time.Time{}
	return next
}

// tasks is one kind of work, done for many objects in parallel and for each one step at a time.
// A step runs when its inputs I have changed or its time has come, and keeps a memory M.
type tasks[I comparable, M any] struct {
	runner *runner
	kind   string
	byKey  map[string]*task[I, M]
}

type task[I comparable, M any] struct {
	inputs  I
	memory  M
	offered bool
	// unwanted is when a running step was first not offered.
	unwanted time.Time
	// cancel is set while a step runs.
	cancel context.CancelFunc
	due    time.Time
	// backOff is the wait after the last failure. No change of inputs shortens it: a failure
	// that is written on the object is itself a change.
	backOff time.Duration
}

func newTasks[I comparable, M any](r *runner, kind string) *tasks[I, M] {
	ts := &tasks[I, M]{runner: r, kind: kind, byKey: map[string]*task[I, M]{}}
	r.sweeps = append(r.sweeps, func() {
		for key, t := range ts.byKey {
			switch {
			case t.offered:
				t.offered, t.unwanted = false, time.Time{}
			case t.cancel == nil:
				delete(ts.byKey, key)
			case t.unwanted.IsZero():
				t.unwanted = time.Now()
				fallthrough
			case time.Since(t.unwanted) < lastWords:
				r.wakeAt(t.unwanted.Add(lastWords))
			default:
				t.cancel()
			}
		}
	})
	return ts
}

// offer says that key still needs work. step returns when to run again if nothing changes, or 0.
func (ts *tasks[I, M]) offer(ctx context.Context, key, name string, inputs I, step func(context.Context, *M) (time.Duration, error)) {
	r, t := ts.runner, ts.byKey[key]
	if t == nil {
		t = &task[I, M]{due: time.Now()}
		ts.byKey[key] = t
	}
	t.offered = true
	if t.cancel != nil {
		return
	}
	if due := !t.due.IsZero() && !time.Now().Before(t.due); !due && (t.inputs == inputs || t.backOff > 0) {
		r.wakeAt(t.due)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	t.inputs, t.cancel = inputs, cancel
	r.start(func() func() {
		defer cancel()
		again, err := step(ctx, &t.memory)
		if err != nil && ctx.Err() == nil && !overtaken(err) {
			r.log.Warn("step failed and will be retried", "task", ts.kind, "name", name, "error", err, "requestID", classified(err).RequestID)
		}
		return func() { t.schedule(again, err) }
	})
}

// overtaken reports whether err only means that the object has changed or gone since it was read.
func overtaken(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

func (t *task[I, M]) schedule(again time.Duration, err error) {
	t.cancel, t.due = nil, time.Time{}
	if err == nil {
		t.backOff = 0
	} else {
		t.backOff = min(max(2*t.backOff, shortestRetry), longestRetry)
		again = max(t.backOff, classified(err).RetryAfter)
	}
	if again != 0 {
		t.due = time.Now().Add(again)
	}
}

// classified returns the cloud's error in err, or else a transient one.
func classified(err error) *cloud.Error {
	if e, ok := errors.AsType[*cloud.Error](err); ok {
		return e
	}
	return &cloud.Error{Class: cloud.Transient}
}
