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
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"golang.org/x/time/rate"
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
		if err := sleep(ctx, t.paused()); err != nil {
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

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err()
}

// slowestPoll stays inside the refill of Azure's buckets for one operation and for one VM.
const slowestPoll = 5 * time.Second

// await waits for the end of an operation. It paces itself by the documented buckets and not by
// Azure's hint of 10 s or more: quick at first, and slower the longer it and the more others run.
func await[T any](ctx context.Context, t *throttle, poller *runtime.Poller[T], err error) error {
	if err != nil {
		return err
	}
	t.polling.Add(1)
	defer t.polling.Add(-1)
	for start := time.Now(); !poller.Done(); {
		crowd := time.Duration(t.polling.Load()) * 25 * time.Millisecond
		if err := sleep(ctx, min(max(500*time.Millisecond, time.Since(start)/10, crowd), slowestPoll)); err != nil {
			return err
		}
		if err := t.polls.Wait(ctx); err != nil {
			return err
		}
		resp, err := poller.Poll(ctx)
		if err != nil {
			return err
		}
		// Result would spend one more read on a resource that nobody needs.
		var operation struct{ Status string }
		if runtime.UnmarshalAsJSON(resp, &operation) == nil && operation.Status == stateSucceeded {
			return nil
		}
	}
	_, err = poller.Result(ctx)
	return err
}

// collect reads every page, or fails as a whole.
func collect[P, T any](ctx context.Context, pager *runtime.Pager[P], items func(P) []T) (all []T, err error) {
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

// val reads an optional field of the SDK's models.
func val[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func vals[T any](pointers []*T) (values []T) {
	for _, p := range pointers {
		values = append(values, val(p))
	}
	return values
}
