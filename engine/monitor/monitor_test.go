package monitor_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/monitor"
	"github.com/joiner-aks/joiner/engine/view"
)

type source struct {
	view.Source
	v *view.View
}

func (s source) View() *view.View { return s.v }

func get(m *monitor.Monitor, path string) (int, string) {
	w := httptest.NewRecorder()
	m.Handlers(":1", ":1")[":1"].ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w.Code, w.Body.String()
}

func TestAWaitingProposalIsPostedAndCounted(t *testing.T) {
	posted := make(chan []byte)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posted <- body
	}))
	defer hook.Close()
	m := monitor.New(hook.URL, "test", slog.New(slog.DiscardHandler))
	if live, _ := get(m, "/healthz"); live != http.StatusOK {
		t.Errorf("while loading, /healthz answers %d", live)
	}
	if ready, _ := get(m, "/readyz"); ready != http.StatusServiceUnavailable {
		t.Errorf("while loading, /readyz answers %d", ready)
	}
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	defer func() { cancel(); <-stopped }()
	go func() {
		defer close(stopped)
		m.Run(ctx, source{v: &view.View{
			Banner:    view.Banner{Context: "prod", Pending: 6},
			Proposals: []*view.Proposal{{Kind: apis.ScaleUp, Status: apis.ProposalStatus{Phase: apis.Waiting}}},
			Pools:     []view.Pool{{Name: "default", Usage: []view.Usage{{Resource: "cpu", Used: "8", Limit: "1k"}}}},
		}})
	}()
	p := &apis.Proposal{ObjectMeta: metav1.ObjectMeta{Name: "up-abc"}, Spec: apis.ProposalSpec{Kind: apis.ScaleUp, Revision: 3}}
	m.Created(p, "default")
	m.Waiting(p)
	var got struct{ Text, Context, ID string }
	if err := json.Unmarshal(<-posted, &got); err != nil || got.Context != "prod" || !strings.Contains(got.Text, "joiner approve up-abc --revision 3") {
		t.Errorf("posted %+v (%v)", got, err)
	}
	_, metrics := get(m, "/metrics")
	for _, want := range []string{"joiner_pending_pods 6", `joiner_proposals{kind="scale-up",phase="Waiting"} 1`,
		`karpenter_nodepools_limit{nodepool="default",resource_type="cpu"} 1000`, `karpenter_nodeclaims_created_total{nodepool="default",reason="provisioned"} 1`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("%s is missing", want)
		}
	}
	if ready, _ := get(m, "/readyz"); ready != http.StatusOK {
		t.Errorf("/readyz answers %d", ready)
	}
}
