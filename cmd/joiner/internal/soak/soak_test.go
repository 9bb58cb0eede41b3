package soak

import (
	"errors"
	"os"
	"runtime/debug"
	"strconv"
	"testing"
	"testing/cryptotest"
	"testing/synctest"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/klog/v2"
)

const defaultSeeds = 3

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	debug.SetGCPercent(400) // a seed keeps little and allocates much
	m.Run()
}

func TestSoak(t *testing.T) {
	first, count := 1, setting(t, "SEEDS", defaultSeeds)
	if seed := setting(t, "SEED", 0); seed > 0 {
		first, count = seed, 1
	}
	for seed := first; seed < first+count; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			inWorld(t, seed, func(w *world) {
				w.play()
				if err := errors.Join(w.rest(), w.audit.verdict()); err != nil {
					w.t.Errorf("`make soak SEED=%d` repeats this:\n%v\n\n%s", seed, err, w.timeline.excerpt())
				}
				w.t.Log(w.audit.tally())
			})
		})
	}
}

func setting(t *testing.T, name string, otherwise int) int {
	if os.Getenv(name) == "" {
		return otherwise
	}
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil || n < 1 {
		t.Fatalf("%s must be a number from 1 up, not %q", name, os.Getenv(name))
	}
	return n
}

// inWorld seeds the process's names and UIDs too, which is why seeds run one after another.
func inWorld(t *testing.T, seed int, test func(*world)) {
	rand.Seed(int64(seed))
	cryptotest.SetGlobalRandom(t, uint64(seed))
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, seed)) })
}
