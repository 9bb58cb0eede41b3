//go:build unix

package main

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	provisioning "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
)

// noObjects is an API server with nothing in it, which costs Karpenter no time.
type noObjects struct{ client.Client }

func (noObjects) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

// karpenter runs its scheduler with one worker, the default, and no time limit. Each claim is
// priced at its cheapest offering, which is the one that the Azure provider launches.
func karpenter(in *input, cat *catalog.Catalog) solver {
	log.SetLogger(logr.Discard())
	ctx := options.ToContext(context.Background(), &options.Options{IgnoreDRARequests: true})
	var types []*cloudprovider.InstanceType
	for _, size := range cat.Sizes {
		if size.Unfit(in.class) == "" {
			types = append(types, instanceType(cat, size, in.class))
		}
	}
	byPool := map[string][]*cloudprovider.InstanceType{}
	for _, pool := range in.pools {
		byPool[pool.Name] = slices.Clone(types)
	}
	nodepool.OrderByWeight(in.pools)
	var daemons []*corev1.Pod
	for _, d := range in.daemons {
		daemons = append(daemons, d.pod(0))
	}
	pods := slices.Collect(in.pods)
	return func() (func() result, error) {
		nodes := state.NewCluster(clock.RealClock{}, noObjects{}, nil)
		oneWorker := provisioning.NumConcurrentReconciles(1)
		topology, err := provisioning.NewTopology(ctx, noObjects{}, nodes, nil, in.pools, byPool, pods, oneWorker)
		if err != nil {
			return nil, err
		}
		got, err := provisioning.NewScheduler(ctx, noObjects{}, in.pools, nodes, nil, topology, byPool, daemons,
			events.NewRecorder(&record.FakeRecorder{}), clock.RealClock{}, nil, nil, oneWorker).Solve(ctx, slices.Clone(pods))
		return func() result {
			r := result{Nodes: len(got.NewNodeClaims), Waiting: len(got.PodErrors)}
			for _, claim := range got.NewNodeClaims {
				cheapest := math.Inf(1)
				for _, t := range claim.InstanceTypeOptions {
					for _, o := range t.Offerings.Compatible(claim.Requirements) {
						cheapest = min(cheapest, o.Price)
					}
				}
				r.Price += cheapest
			}
			return r
		}, err
	}
}

// instanceType gives Karpenter the labels, prices and allocatable that joiner plans with.
func instanceType(cat *catalog.Catalog, size *catalog.Size, class *aks.AKSNodeClass) *cloudprovider.InstanceType {
	capacity, allocatable := cat.Resources(size, class)
	t := &cloudprovider.InstanceType{Name: size.Name, Capacity: capacity.List(),
		Overhead: &cloudprovider.InstanceTypeOverhead{KubeReserved: capacity.Sub(allocatable).List()}}
	labels := cat.ClassLabels(nil)
	maps.Copy(labels, size.Labels())
	t.Requirements = scheduling.NewLabelRequirements(labels)
	if _, ok := labels[aks.LabelGPUName]; !ok {
		t.Requirements.Add(scheduling.NewRequirement(aks.LabelGPUName, corev1.NodeSelectorOpDoesNotExist))
	}
	zones := []string{aks.NoZone}
	for _, zone := range size.Zones {
		zones = append(zones, cat.ZoneLabel(zone))
	}
	var markets []string
	for _, market := range []string{karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeSpot} {
		if size.Price(market) == 0 {
			continue
		}
		markets = append(markets, market)
		for _, zone := range zones {
			t.Offerings = append(t.Offerings, &cloudprovider.Offering{Available: true, Price: float64(size.Price(market)),
				Requirements: scheduling.NewLabelRequirements(catalog.PlacementLabels(zone, market))})
		}
	}
	t.Requirements.Add(scheduling.NewRequirement(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, zones...),
		scheduling.NewRequirement(karpv1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn, markets...))
	return t
}
