// Command karpenter runs Karpenter's own controllers with its kwok provider,
// as a peer for tests. It takes Karpenter's flags. Karpenter's main cannot be
// used because it listens on every interface; this one listens on none.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/zapr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/overlay"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/injection"
	"sigs.k8s.io/karpenter/pkg/operator/logging"
	"sigs.k8s.io/karpenter/pkg/operator/options"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "karpenter:", err)
		os.Exit(1)
	}
}

func run() error {
	base := injection.WithOptionsOrDie(context.Background(), options.Injectables...)
	settings := options.FromContext(base)
	logger := zapr.NewLogger(logging.NewLogger(base, "controller"))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)
	base = ctrl.LoggerInto(base, logger)
	ctx, stop := signal.NotifyContext(base, os.Interrupt, syscall.SIGTERM)
	defer stop()

	cfg, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	cfg.QPS, cfg.Burst, cfg.UserAgent = float32(settings.KubeClientQPS), settings.KubeClientBurst, "karpenter"
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{
		BaseContext:                   func() context.Context { return base },
		Metrics:                       metrics.Options{BindAddress: "0"},
		LeaderElection:                !settings.DisableLeaderElection,
		LeaderElectionID:              settings.LeaderElectionName,
		LeaderElectionNamespace:       settings.LeaderElectionNamespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if err := addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	sizes, err := kwok.ConstructInstanceTypes(ctx)
	if err != nil {
		return err
	}
	api, overlays := mgr.GetClient(), nodeoverlay.NewInstanceTypeStore()
	plain := kwok.NewCloudProvider(ctx, api, sizes)
	provider := overlay.Decorate(plain, api, overlays)
	recorder := events.NewRecorder(mgr.GetEventRecorderFor("karpenter")) //nolint:staticcheck // Karpenter takes the old recorder
	cluster := state.NewCluster(clock.RealClock{}, api, provider)
	for _, c := range controllers.NewControllers(ctx, mgr, clock.RealClock{}, api, recorder, provider, plain, cluster, overlays) {
		if err := c.Register(ctx, mgr); err != nil {
			return err
		}
	}
	return mgr.Start(ctx)
}

// addIndexes adds the cache indexes that Karpenter's controllers list by.
func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	all := []index{
		by("spec.nodeName", &corev1.Pod{}, func(p *corev1.Pod) string { return p.Spec.NodeName }),
		by("spec.providerID", &corev1.Node{}, func(n *corev1.Node) string { return n.Spec.ProviderID }),
		by("spec.nodeName", &storagev1.VolumeAttachment{}, func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName }),
		by("status.providerID", &karpv1.NodeClaim{}, func(c *karpv1.NodeClaim) string { return c.Status.ProviderID }),
	}
	for part, of := range map[string]func(*karpv1.NodeClassReference) string{
		"group": func(r *karpv1.NodeClassReference) string { return r.Group },
		"kind":  func(r *karpv1.NodeClassReference) string { return r.Kind },
		"name":  func(r *karpv1.NodeClassReference) string { return r.Name },
	} {
		all = append(all,
			by("spec.nodeClassRef."+part, &karpv1.NodeClaim{}, func(c *karpv1.NodeClaim) string { return of(c.Spec.NodeClassRef) }),
			by("spec.template.spec.nodeClassRef."+part, &karpv1.NodePool{}, func(p *karpv1.NodePool) string { return of(p.Spec.Template.Spec.NodeClassRef) }))
	}
	for _, i := range all {
		if err := indexer.IndexField(ctx, i.kind, i.field, i.values); err != nil {
			return fmt.Errorf("index %T by %s: %w", i.kind, i.field, err)
		}
	}
	return nil
}

type index struct {
	field  string
	kind   client.Object
	values client.IndexerFunc
}

func by[T client.Object](field string, kind T, value func(T) string) index {
	return index{field, kind, func(obj client.Object) []string { return []string{value(obj.(T))} }}
}
