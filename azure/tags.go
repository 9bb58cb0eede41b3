package azure

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cloud"
)

// The first three are Karpenter's too, so that either engine can take over from the other.
const (
	tagCluster = "karpenter.azure.com_cluster"
	tagPool    = "karpenter.sh_nodepool"
	tagBilling = "compute.aks.billing"
	// tagClaim marks what joiner made.
	tagClaim = "joiner.sh_nodeclaim"
	// tagMachine marks what AKS made for a Karpenter, and still owns.
	tagMachine = "karpenter.azure.com_aksmachine_nodeclaim"
)

// tags are a resource's. Azure ignores the case of their keys.
type tags map[string]*string

func (t tags) get(key string) string {
	for k, v := range t {
		if strings.EqualFold(k, key) {
			return val(v)
		}
	}
	return ""
}

// tagsOf returns a class's tags together with marks.
func tagsOf(class *aks.AKSNodeClass, marks tags) (tags, error) {
	all, taken := tags{}, []string{tagCluster, tagPool, tagBilling, tagClaim, tagMachine}
	for _, key := range slices.Sorted(maps.Keys(class.Spec.Tags)) {
		name := strings.ReplaceAll(key, "/", "_")
		if slices.Contains(taken, strings.ToLower(name)) {
			return nil, fmt.Errorf("spec.tags: %q is reserved, or to Azure the same as another key", key)
		}
		all[name], taken = new(class.Spec.Tags[key]), append(taken, strings.ToLower(name))
	}
	maps.Copy(all, marks)
	return all, nil
}

// marks are the tags that say whose a resource is.
func (s *settings) marks(claim *karpv1.NodeClaim, own bool) tags {
	marks := tags{tagCluster: &s.clusterTag, tagPool: new(claim.Labels[karpv1.NodePoolLabelKey]), tagBilling: new("linux")}
	if own {
		marks[tagClaim] = &claim.Name
	}
	return marks
}

// claimOf returns the claim that a VM or NIC of this cluster's was made for, and whether joiner made it.
// The claim is empty for anything else, which must never be touched.
func (s *settings) claimOf(name string, t tags) (claim string, own bool) {
	claim, named := strings.CutPrefix(strings.ToLower(name), cloud.NodeName(""))
	own = t.get(tagClaim) == claim
	if !named || !strings.EqualFold(t.get(tagCluster), s.clusterTag) || t.get(tagMachine) != "" || !own && t.get(tagPool) == "" {
		return "", false
	}
	return claim, own
}

func foreign(kind, name string, s *settings) error {
	return refusedName("NotOwned", "the %s %s was not made for this cluster by joiner or Karpenter, so it is left alone. "+
		"If it was, its tag %s is not %q: pass --azure-set cluster-tag=VALUE", kind, name, tagCluster, s.clusterTag)
}

// Retag implements cloud.Provider. The VM comes last, so that its tags vouch for the rest.
func (p *Provider) Retag(ctx context.Context, claim *karpv1.NodeClaim, class *aks.AKSNodeClass) error {
	name := cloud.NodeName(claim.Name)
	vm, err := p.getVM(ctx, claim.Name)
	if err != nil {
		return err
	}
	want, err := tagsOf(class, p.settings.Load().marks(claim, vm.Own))
	if err != nil {
		return refused("InvalidNodeClass", "%v", err)
	}
	if maps.EqualFunc(want, vm.tags, func(a, b *string) bool { return val(a) == val(b) }) {
		return nil
	}
	if _, err := p.nics.UpdateTags(ctx, p.nodeGroup, name, armnetwork.TagsObject{Tags: want}, nil); err != nil && !isNotFound(err) {
		return classify("tag the network interface "+name, err)
	}
	for _, x := range nodeExtensions {
		if vm.has(x) {
			poller, err := p.extensions.BeginUpdate(ctx, p.nodeGroup, name, x.name, armcompute.VirtualMachineExtensionUpdate{Tags: want}, nil)
			if err := await(ctx, p.throttle, poller, err); err != nil {
				return classify("tag the extension "+x.name+" of "+name, err)
			}
		}
	}
	poller, err := p.vms.BeginUpdate(ctx, p.nodeGroup, name, armcompute.VirtualMachineUpdate{Tags: want}, nil)
	return classify("tag the VM "+name, await(ctx, p.throttle, poller, err))
}
