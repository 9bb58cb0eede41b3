package sandbox

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/azure"
	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/view"
)

// Supervise gives the cluster its first Supervision.
func (s *Sandbox) Supervise(spec apis.SupervisionSpec) {
	s.Cluster.Add(&apis.Supervision{ObjectMeta: metav1.ObjectMeta{Name: apis.SupervisionName}, Spec: spec})
}

// Lead returns an engine that leads the sandbox through the real Azure provider, and the
// function that runs both. cfg.REST says who it acts as.
func (s *Sandbox) Lead(ctx context.Context, cfg engine.Config) (*engine.Engine, func(context.Context), error) {
	c, err := cluster.NewClient(cfg.REST)
	if err != nil {
		return nil, nil, err
	}
	cfg.Catalog = catalog.NewStore(s.Catalog)
	options := s.AzureOptions(c, cfg.REST, cfg.Catalog)
	options.Log = cfg.Log
	provider, err := azure.Connect(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	cfg.Provider, cfg.Subscription, cfg.Context, cfg.Stage = provider, provider.Subscription(), "sandbox", s.stage
	e, err := engine.New(cfg)
	return e, func(ctx context.Context) {
		var running crash.WaitGroup
		defer running.Wait()
		running.Go(func() { provider.Run(ctx) })
		e.Run(ctx)
	}, err
}

func (s *Sandbox) stage(ctx context.Context, scene view.Scene) (string, error) {
	switch scene {
	case view.Fragment:
		return s.Fragment(ctx)
	case view.NewImage:
		return s.NewImage(ctx)
	case view.SpotEviction:
		return s.SpotEviction(ctx, "")
	case view.StockOut:
		return s.StockOut("")
	}
	return "", fmt.Errorf("there is no scene %q", scene)
}
