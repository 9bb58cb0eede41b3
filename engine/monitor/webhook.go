package monitor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/timing"
)

// message is the webhook's body. Slack and Teams show its text as it is.
type message struct {
	Text          string     `json:"text"`
	Context       string     `json:"context"`
	ID            string     `json:"id"`
	Kind          apis.Kind  `json:"kind"`
	Revision      int        `json:"revision"`
	Summary       string     `json:"summary"`
	PricePerHour  apis.Price `json:"pricePerHour"`
	SavingPerHour apis.Price `json:"savingPerHour"`
}

// Waiting queues a call of the webhook. A receiver that is down never slows the engine.
func (m *Monitor) Waiting(p *apis.Proposal) {
	if m.webhook == "" {
		return
	}
	select {
	case m.waiting <- p:
	default:
		m.log.Warn("the webhook is too slow; a call was dropped", "id", p.Name)
	}
}

func (m *Monitor) notify(ctx context.Context, cluster string, p *apis.Proposal) {
	c := &p.Spec.Change
	body := message{Context: cluster, ID: p.Name, Kind: p.Spec.Kind, Revision: p.Spec.Revision, Summary: c.Summary,
		PricePerHour: c.PricePerHour, SavingPerHour: c.SavingPerHour,
		Text: fmt.Sprintf("joiner: %s %s waits: %s. Run: joiner approve %s --revision %d", p.Spec.Kind, p.Name, c.Summary, p.Name, p.Spec.Revision)}
	err := m.post(ctx, body)
	for delay := time.Second; err != nil && delay <= 4*time.Second && timing.Sleep(ctx, delay) == nil; delay *= 2 {
		err = m.post(ctx, body)
	}
	if err != nil {
		m.log.Warn("the webhook failed", "id", p.Name, "error", err)
	}
}

func (m *Monitor) post(ctx context.Context, body message) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, m.webhook, bytes.NewReader(data))
	if err != nil {
		return withoutURL(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return withoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return errors.New(resp.Status)
	}
	return nil
}

// withoutURL keeps the address out of logs, as a webhook's path is its secret.
func withoutURL(err error) error {
	if u, ok := errors.AsType[*url.Error](err); ok {
		return u.Err
	}
	return err
}
