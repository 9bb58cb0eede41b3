package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/view"
)

// connection holds the flags of every command that talks to a cluster.
type connection struct {
	kube    kubeFlags
	catalog *catalogFlags
	cloud   *cloudFlags
}

func addConnection(cmd *cobra.Command) *connection {
	return &connection{kube: addKubeFlags(cmd), catalog: addCatalogFlags(cmd, "that of the cluster's nodes"), cloud: addCloudFlags(cmd)}
}

// session is a running engine with whatever runs beside it.
type session struct {
	*engine.Engine
	stop func()
}

// group runs functions until its stop is called, which waits for them.
type group struct {
	ctx    context.Context
	cancel context.CancelFunc
	wg     crash.WaitGroup
}

func newGroup(ctx context.Context) *group {
	g := &group{}
	g.ctx, g.cancel = context.WithCancel(ctx)
	return g
}

func (g *group) run(f func(context.Context)) { g.wg.Go(func() { f(g.ctx) }) }

func (g *group) stop() {
	g.cancel()
	g.wg.Wait()
}

// prepare fills in cfg from the flags. It makes the first request, so a credential plugin
// prompts, and an unreachable cluster is reported, before anything takes the screen.
func (c *connection) prepare(ctx context.Context, cfg *engine.Config) error {
	restConfig, name, err := c.kube.config()
	if err != nil {
		return err
	}
	cfg.REST, cfg.Context = restConfig, name
	if cfg.Namespace, _, err = c.kube.loader().Namespace(); err != nil {
		return err
	}
	region, err := probe(ctx, restConfig)
	if errors.Is(err, context.DeadlineExceeded) && restConfig.ExecProvider != nil {
		region, err = probe(ctx, restConfig) // the time went on signing in
	}
	if err != nil {
		return err
	}
	cat, err := c.catalog.load(cmp.Or(region, catalog.BuiltinRegion))
	cfg.Catalog = catalog.NewStore(cat)
	return err
}

// probe checks that the cluster answers and serves an API that joiner speaks, and returns its region.
func probe(ctx context.Context, cfg *rest.Config) (region string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	c, err := cluster.NewClient(cfg)
	if err != nil {
		return "", err
	}
	var nodes corev1.NodeList
	switch err := c.List(ctx, &nodes, client.HasLabels{corev1.LabelTopologyRegion}, client.Limit(1)); {
	case apierrors.IsUnauthorized(err):
		return "", fmt.Errorf("the cluster at %s does not accept your credentials\nSign in again, with `az login` or `az aks get-credentials`", cfg.Host)
	case err != nil && !apierrors.IsForbidden(err):
		return "", fmt.Errorf("cannot reach the cluster at %s: %w\nCheck your network and `kubectl config current-context`, or try `joiner demo`, which needs no cluster", cfg.Host, err)
	case len(nodes.Items) > 0:
		region = nodes.Items[0].Labels[corev1.LabelTopologyRegion]
	}
	d, err := discovery.NewDiscoveryClientForConfig(cfg)
	if err != nil {
		return "", err
	}
	var served metav1.APIGroupList
	_ = d.RESTClient().Get().AbsPath("/apis").Do(ctx).Into(&served) // without it, the NodePools are simply missing
	versions := metav1.ExtractGroupVersions(&served)
	for _, old := range []string{"karpenter.sh/v1beta1", "karpenter.sh/v1alpha5"} {
		if slices.Contains(versions, old) && !slices.Contains(versions, "karpenter.sh/v1") {
			return "", fmt.Errorf("this cluster serves only %s, and joiner needs karpenter.sh/v1\nUpgrade to Karpenter 1.0 or later; `joiner convert` rewrites the pools", old)
		}
	}
	return region, nil
}

// open starts an engine on the cluster.
func (c *connection) open(ctx context.Context, cfg engine.Config, lead leadership) (*session, error) {
	if err := c.prepare(ctx, &cfg); err != nil {
		return nil, err
	}
	g := newGroup(ctx)
	if err := c.cloud.attach(g, &cfg, lead, c.catalog.path != ""); err != nil {
		g.stop()
		return nil, err
	}
	e, err := engine.New(cfg)
	if err != nil {
		g.stop()
		return nil, err
	}
	g.run(e.Run)
	return &session{e, g.stop}, nil
}

// withEngine runs one command against the cluster.
func (c *connection) withEngine(cmd *cobra.Command, readOnly bool, run func(context.Context, *session) error) error {
	s, err := c.open(cmd.Context(), engine.Config{Host: engine.Command, ReadOnly: readOnly}, neverLead)
	if err != nil {
		return err
	}
	defer s.stop()
	return run(cmd.Context(), s)
}

// settled returns the first complete View. A command has no banner to mark stale data in, so that is an error.
func (s *session) settled(ctx context.Context) (*view.View, error) {
	v, err := s.Await(ctx, func(v *view.View) bool { return v.Banner.Planned })
	if err == nil && !v.Banner.StaleSince.IsZero() {
		err = errors.New(v.Banner.Problem)
	}
	return v, err
}
