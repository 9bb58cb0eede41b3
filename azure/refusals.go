package azure

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	acs "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// unsupported lists what in the managed cluster's set-up rules out leading it.
func (c *Clients) unsupported(m *acs.ManagedClusterProperties, s *settings) (found []Finding) {
	const companion = "This cannot be changed on an existing cluster; use joiner without --lead"
	refuse := func(when bool, check, detail, fix string) {
		if when {
			found = append(found, fail(check, detail, fix))
		}
	}
	network := val(m.NetworkProfile)
	refuse(c.NAP(), checkRivals, "node auto provisioning is on, and two engines would act on the same NodePools",
		"Use joiner without --lead, or remove NAP's nodes and run: "+c.az("update", "--node-provisioning-mode Manual"))
	refuse(val(val(m.NodeResourceGroupProfile).RestrictionLevel) == acs.RestrictionLevelReadOnly, checkCluster,
		"the node resource group is locked down, so only AKS may create VMs in it", c.az("update", "--nrg-lockdown-restriction-level Unrestricted"))
	refuse(val(val(m.PowerState).Code) == acs.CodeStopped, checkCluster, "the cluster is stopped", c.az("start", ""))
	refuse(s.kubeletIdentityID == "" || s.kubeletClientID == "", checkCluster, "the cluster has no kubelet identity, as when it uses a service principal",
		c.az("update", "--enable-managed-identity"))
	refuse(m.EnableRBAC != nil && !*m.EnableRBAC, checkCluster, "Kubernetes RBAC is off, so there is no bootstrap token", companion)
	refuse(val(val(m.BootstrapProfile).ArtifactSource) == acs.ArtifactSourceCache, checkNetwork,
		"the cluster is network-isolated, and its nodes boot from a private registry", c.az("update", "--bootstrap-artifact-source Direct"))
	refuse(s.networkPlugin == "kubenet", checkNetwork, "the cluster uses kubenet", c.az("update", "--network-plugin azure --network-plugin-mode overlay"))
	refuse(s.networkPolicy == "calico", checkNetwork, "the cluster uses Calico", c.az("update", "--network-policy none"))
	refuse(slices.Contains(vals(network.IPFamilies), acs.IPFamilyIPv6), checkNetwork, "the cluster uses IPv6", companion)
	refuse(strings.EqualFold(string(val(network.LoadBalancerSKU)), "basic"), checkNetwork, "the cluster has a Basic load balancer", c.az("update", "--load-balancer-sku standard"))
	refuse(slices.ContainsFunc(m.AgentPoolProfiles, func(p *acs.ManagedClusterAgentPoolProfile) bool { return val(p.PodSubnetID) != "" }),
		checkNetwork, "pods take their addresses from a pod subnet", companion)
	return found
}

// rivals looks in the cluster for a running Karpenter, and for claims whose VMs joiner could not manage.
func rivals(ctx context.Context, kube client.Reader) (found []Finding) {
	var leases coordinationv1.LeaseList
	if err := kube.List(ctx, &leases, client.MatchingFields{"metadata.name": cluster.KarpenterLease}); err != nil {
		return []Finding{fail(checkRivals, "cannot tell whether Karpenter is running: "+err.Error(), "kubectl auth can-i list leases --all-namespaces")}
	}
	for _, l := range leases.Items {
		ends := val(l.Spec.RenewTime).Add(time.Duration(val(l.Spec.LeaseDurationSeconds)) * time.Second)
		if holder := val(l.Spec.HolderIdentity); holder != "" && time.Now().Before(ends) {
			found = append(found, fail(checkRivals, fmt.Sprintf("Karpenter is running: %s holds the Lease %s/%s", holder, l.Namespace, l.Name),
				"kubectl -n "+l.Namespace+" scale deployment karpenter --replicas 0"))
		}
	}
	var claims karpv1.NodeClaimList
	if err := kube.List(ctx, &claims); err != nil && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
		return append(found, fail(checkRivals, "cannot list NodeClaims: "+err.Error(), "kubectl auth can-i list nodeclaims"))
	}
	// joiner would take the VM of such a claim for gone, and remove its node.
	for _, claim := range claims.Items {
		if id := strings.ToLower(claim.Status.ProviderID); strings.HasPrefix(id, "azure://") && !strings.HasSuffix(id, "/"+cloud.NodeName(claim.Name)) {
			return append(found, fail(checkRivals, "the VM of NodeClaim "+claim.Name+" belongs to AKS's Machine API, which joiner cannot drive",
				"While its Karpenter still runs: kubectl delete nodeclaim "+claim.Name))
		}
	}
	return found
}
