package soak

import (
	"math/rand/v2"
	"time"
)

// act is one thing that may happen in a burst.
type act struct {
	weight int
	do     func(*world, *rand.Rand)
}

var acts = []act{
	{16, (*world).rescale},
	{4, (*world).rollWorkload},
	{3, (*world).publishImage},
	{1, (*world).editPool},

	{14, (*world).answer},
	{4, (*world).force},
	{3, (*world).pause},
	{4, (*world).resume},
	{4, (*world).changeMode},

	{6, (*world).killLeader},
	{1, (*world).restartLeader},
	{1, (*world).loseLease},
	{6, (*world).upsetAPI},
	{2, (*world).breakWatches},
	{2, (*world).slowWatches},
	{5, (*world).upsetAzure},
	{2, (*world).stockOut},
	{2, (*world).misboot},
	{3, (*world).loseNode},
}

const bursts, actsPerBurst = 3, 18

// play runs bursts of activity with quiet gaps between them.
func (w *world) play() {
	var deck []act
	for _, a := range acts {
		for range a.weight {
			deck = append(deck, a)
		}
	}
	script := rand.New(rand.NewPCG(w.seed, 1))
	for burst := range bursts {
		if burst > 0 {
			gap := between(script, 12*time.Hour, 30*time.Hour)
			w.say("quiet for %v", gap)
			w.pass(gap)
		}
		for range actsPerBurst {
			// What an act draws depends on the cluster, so it has dice of its own.
			pick(script, deck...).do(w, rand.New(rand.NewPCG(w.seed, script.Uint64())))
			if !w.pass(between(script, 500*time.Millisecond, 4*time.Minute)) {
				return
			}
		}
	}
}

// pass lets time go by, and reports false as soon as there has been a breach.
func (w *world) pass(d time.Duration) bool {
	select {
	case <-w.audit.breached:
		return false
	case <-time.After(d):
		return true
	}
}

// rescale chooses odd counts, so that the owner's count is never the one that a surge sets.
func (w *world) rescale(r *rand.Rand) {
	w.scale(pick(r, workloads...), pick[int32](r, 0, 1, 1, 3, 5, 7))
}

func (w *world) rollWorkload(r *rand.Rand) {
	name := pick(r, workloads...)
	w.say("roll %s", name)
	w.patch(deployment(name), `{"spec":{"template":{"metadata":{"labels":{"version":"%d"}}}}}`, r.Int32())
}

func (w *world) publishImage(*rand.Rand) {
	text, err := w.NewImage(w.t.Context())
	w.must(err)
	w.say("%s", text)
}

func (w *world) editPool(r *rand.Rand) {
	name := pick(r, pools...)
	w.say("relabel pool %s", name)
	w.patch(nodePool(name), `{"spec":{"template":{"metadata":{"labels":{"edition":"%d"}}}}}`, r.Int32())
}
