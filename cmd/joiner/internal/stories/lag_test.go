package stories

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/timing"
	"github.com/joiner-aks/joiner/engine/view"
)

// lateClaims delivers the events of the NodeClaims' watch three seconds late.
type lateClaims struct{ http.RoundTripper }

func (l lateClaims) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := l.RoundTripper.RoundTrip(r)
	if err == nil && r.URL.Query().Has("watch") && strings.HasSuffix(r.URL.Path, "/nodeclaims") {
		reply.Body = lateBody{reply.Body, r.Context()}
	}
	return reply, err
}

type lateBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b lateBody) Read(p []byte) (int, error) {
	asked := time.Now()
	n, err := b.ReadCloser.Read(p)
	if time.Since(asked) > 0 {
		_ = timing.Sleep(b.ctx, 3*time.Second) // the next Read reports that ctx has ended
	}
	return n, err
}

func TestAClaimWhoseReplyIsLostIsNotBoughtAgainBeforeItsWatchShowsIt(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.running("web", "3", 1)
		w.wrap = func(next http.RoundTripper) http.RoundTripper { return lateClaims{next} }
		w.restart()
		var created atomic.Int32
		w.Cluster.InterceptReply(func(r sim.Request) error {
			if r.Verb == "create" && r.Resource == "nodeclaims" && created.Add(1) == 1 {
				return io.ErrUnexpectedEOF
			}
			return nil
		})
		w.newImage()
		w.do(view.Approve{Shown: w.waiting(apis.Drift)})
		w.happened("done", apis.Drift)
		if n := created.Load(); n != 1 {
			w.Errorf("%d claims were created for one replacement", n)
		}
	})
}
