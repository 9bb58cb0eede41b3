package sim

import (
	"container/heap"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// agenda runs jobs one at a time, each when it is due. client-go's delaying
// work queue would do, but it wakes every ten seconds, which adds up over
// simulated days.
type agenda struct {
	mu     sync.Mutex
	queued map[jobID]*job
	order  jobHeap
	added  uint64
	wake   chan struct{}
}

type jobID struct {
	what string
	of   types.NamespacedName
}

type job struct {
	id    jobID
	do    func(context.Context)
	due   time.Time
	seq   uint64
	index int
}

func newAgenda() *agenda {
	return &agenda{queued: map[jobID]*job{}, wake: make(chan struct{}, 1)}
}

// add queues do. It replaces a queued job of the same id, keeping the earlier time.
func (a *agenda) add(id jobID, delay time.Duration, do func(context.Context)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	due := time.Now().Add(delay)
	if j, ok := a.queued[id]; ok {
		j.do = do
		if !due.Before(j.due) {
			return
		}
		j.due = due
		heap.Fix(&a.order, j.index)
	} else {
		a.added++
		a.queued[id] = &job{id: id, do: do, due: due, seq: a.added}
		heap.Push(&a.order, a.queued[id])
	}
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *agenda) run(ctx context.Context) {
	for ctx.Err() == nil {
		do, alarm := a.next()
		if do != nil {
			do(ctx)
			continue
		}
		select {
		case <-ctx.Done():
		case <-a.wake:
		case <-alarm:
		}
	}
}

// next takes a job that is due, or else returns a channel that fires when one will be.
func (a *agenda) next() (func(context.Context), <-chan time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.order) == 0 {
		return nil, nil
	}
	if wait := time.Until(a.order[0].due); wait > 0 {
		return nil, time.After(wait)
	}
	j := heap.Pop(&a.order).(*job)
	delete(a.queued, j.id)
	return j.do, nil
}

type jobHeap []*job

func (h jobHeap) Len() int { return len(h) }

func (h jobHeap) Less(i, j int) bool {
	if order := h[i].due.Compare(h[j].due); order != 0 {
		return order < 0
	}
	return h[i].seq < h[j].seq
}

func (h jobHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *jobHeap) Push(x any) {
	j := x.(*job)
	j.index = len(*h)
	*h = append(*h, j)
}

func (h *jobHeap) Pop() any {
	last := len(*h) - 1
	j := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return j
}
