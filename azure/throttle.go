package azure

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"golang.org/x/time/rate"

	"github.com/joiner-aks/joiner/engine/timing"
)

// throttle keeps all clients together inside Azure's token buckets, and stops them all after a 429.
type throttle struct {
	log *slog.Logger
	// The first three are Resource Manager's; the others are the two resource providers'.
	reads, writes, deletes, compute, network *rate.Limiter
	// polls is a share of reads, so that waiting for VMs never starves a new launch.
	polls   *rate.Limiter
	polling atomic.Int64

	mu     sync.Mutex
	resume time.Time
}

// defaultPause follows a 429 that names no time.
const defaultPause = 5 * time.Second

func newThrottle(log *slog.Logger) *throttle {
	// Requests do not arrive as evenly as they leave, so each bucket is kept 4% under Azure's.
	under := func(size int, perSecond float64) *rate.Limiter {
		return rate.NewLimiter(rate.Limit(perSecond*0.96), size*96/100)
	}
	return &throttle{log: log, reads: under(250, 25), writes: under(200, 10), deletes: under(200, 10),
		compute: under(1500, 500.0/60), network: under(1000, 1000.0/300), polls: under(200, 23)}
}

func (t *throttle) bucketsOf(r *http.Request) []*rate.Limiter {
	general := t.writes
	switch r.Method {
	case http.MethodGet:
		return []*rate.Limiter{t.reads}
	case http.MethodDelete:
		general = t.deletes
	}
	if strings.Contains(r.URL.Path, "/Microsoft.Network/") {
		return []*rate.Limiter{t.network, general}
	}
	if r.Method == http.MethodPut && !strings.Contains(r.URL.Path, "/extensions/") {
		return []*rate.Limiter{t.compute, general}
	}
	return []*rate.Limiter{general}
}

// Do implements policy.Policy. It is asked for each try, and so times the try itself:
// the SDK's own timeout would count the wait for a turn.
func (t *throttle) Do(req *policy.Request) (*http.Response, error) {
	ctx := req.Raw().Context()
	if err := t.admit(ctx, req.Raw()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel() // the SDK has read the body by the time Next returns
	resp, err := req.WithContext(ctx).Next()
	if err == nil && resp.StatusCode == http.StatusTooManyRequests {
		// One resource that is busy also answers 429, which says nothing about the others.
		if code, _ := errorBody(resp); code != codeAnotherOperation {
			t.pause(cmp.Or(retryAfter(resp), defaultPause))
		}
	}
	return resp, err
}

func (t *throttle) admit(ctx context.Context, r *http.Request) error {
	for {
		if err := timing.Sleep(ctx, t.paused()); err != nil {
			return err
		}
		for _, bucket := range t.bucketsOf(r) {
			if err := bucket.Wait(ctx); err != nil {
				return err
			}
		}
		if t.paused() <= 0 {
			return nil
		}
	}
}

func (t *throttle) paused() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Until(t.resume)
}

func (t *throttle) pause(length time.Duration) {
	t.mu.Lock()
	fresh := !time.Now().Before(t.resume)
	if until := time.Now().Add(length); until.After(t.resume) {
		t.resume = until
	}
	t.mu.Unlock()
	if fresh {
		t.log.Warn("Azure is throttling; all calls wait", "for", length)
	}
}

func retryAfter(resp *http.Response) time.Duration {
	text := resp.Header.Get("Retry-After")
	if at, err := http.ParseTime(text); err == nil {
		return max(0, time.Until(at))
	}
	seconds, _ := strconv.Atoi(text)
	return time.Duration(max(0, seconds)) * time.Second
}
