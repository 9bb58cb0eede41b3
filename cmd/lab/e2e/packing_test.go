//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// mixedApps returns 14 Deployments of about 300 pods, from 100m to 4 CPU. With topology, five
// spread over zones, one over hosts, and one keeps its replicas apart.
func mixedApps(topology bool) (apps []*appsv1.Deployment, pods int) {
	random := rand.New(rand.NewPCG(3, 4))
	for i, milliCPU := range []int{100, 250, 250, 500, 500, 750, 1000, 1000, 1250, 1500, 2000, 2000, 3000, 4000} {
		app := sample.Workload(corev1.NamespaceDefault, fmt.Sprint("app-", i), fmt.Sprint(milliCPU, "m"), fmt.Sprint(milliCPU*(1+random.IntN(5)), "Mi"))
		replicas, spec := 12+random.IntN(24), &app.Spec.Template.Spec
		spread := func(key string, skew int32) {
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
				{TopologyKey: key, MaxSkew: skew, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: app.Spec.Selector}}
		}
		switch {
		case i == 7:
			replicas = 9
			if topology {
				spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
					{TopologyKey: corev1.LabelHostname, LabelSelector: app.Spec.Selector}}}}
			}
		case topology && i == 2:
			spread(corev1.LabelHostname, 3)
		case topology && i%3 == 0:
			spread(corev1.LabelTopologyZone, 1)
		}
		app.Spec.Replicas = new(int32(replicas))
		apps, pods = append(apps, app), pods+replicas
	}
	return apps, pods
}

// untilAll waits for as long as more pods keep reaching a state, so that a busy machine fails nothing.
func untilAll(lab *Lab, pods int, state string, is func(*cluster.Pod) bool) {
	for reached := 0; reached < pods; {
		lab.Eventually("more pods are "+state, func() error {
			time.Sleep(time.Second) // listing this many pods is itself a load
			var list corev1.PodList
			lab.Must(lab.Client.List(lab.t.Context(), &list, client.InNamespace(corev1.NamespaceDefault)))
			before := reached
			if reached = len(slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return !is(cluster.NewPod(&p)) })); reached <= before {
				return fmt.Errorf("%d of %d are", reached, pods)
			}
			return nil
		})
	}
}

// The plan is the first proposal. Whatever the scheduler strands is bought by later ones, and counts against it.
func TestPackingHoldsOnTheRealScheduler(t *testing.T) {
	for name, topology := range map[string]bool{"plain": false, "topology": true} {
		t.Run(name, func(t *testing.T) {
			// Small nodes leave the scheduler more ways to go wrong.
			lab, pool := Start(t, rig.Options{}), sample.DefaultPool()
			lab.Must(lab.Ensure(t.Context(), pool))
			_, err := cluster.Edit(t.Context(), lab.Client, pool, func(pool *karpv1.NodePool) {
				pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("Never")
				pool.Spec.Template.Spec.Requirements = append(pool.Spec.Template.Spec.Requirements,
					karpv1.NodeSelectorRequirementWithMinValues{Key: aks.LabelSKUCPU, Operator: corev1.NodeSelectorOpLt, Values: []string{"17"}})
			})
			lab.Must(err)
			apps, pods := mixedApps(topology)
			for _, app := range apps {
				lab.Must(lab.Client.Create(t.Context(), app))
			}
			untilAll(lab, pods, "unschedulable", func(p *cluster.Pod) bool { return p.Unschedulable })

			began := time.Now()
			lab.As(controlplane.Admin).StartEngine()
			untilAll(lab, pods, "bound", func(p *cluster.Pod) bool { return p.Node != "" })

			var proposals apis.ProposalList
			lab.Must(lab.Client.List(t.Context(), &proposals))
			first := slices.IndexFunc(proposals.Items, func(p apis.Proposal) bool { return p.Spec.Change.Pods == pods })
			if first < 0 {
				t.Fatalf("no proposal covers all %d pods", pods)
			}
			plan := proposals.Items[first].Spec.Change
			var claims karpv1.NodeClaimList
			lab.Must(lab.Client.List(t.Context(), &claims))
			var bought apis.Price
			for _, claim := range claims.Items {
				var offerings []apis.Offering
				lab.Must(json.Unmarshal([]byte(claim.Annotations[apis.OfferingsAnnotation]), &offerings))
				bought += offerings[0].PricePerHour // nothing is sold out here
			}
			t.Logf("%d pods were bound after %.0f s on %d nodes: planned %s, bought %s", pods, time.Since(began).Seconds(), len(claims.Items), plan.PricePerHour, bought)
			if bought.Exceeds(plan.PricePerHour * 1.03) {
				t.Errorf("that is %.1f%% more than planned", 100*(bought/plan.PricePerHour-1))
			}
		})
	}
}
