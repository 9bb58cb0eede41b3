package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
)

// Diagnosis is what Diagnose found.
type Diagnosis struct {
	Findings []Finding `json:"findings"`
	// Settings are those that were discovered, under the names that Options.Set takes.
	Settings map[string]string `json:"settings,omitempty"`
}

// Diagnose checks whether joiner could lead the cluster, and only reads. It fails if the
// options are wrong or the cluster cannot be read; all else is a Finding. It ignores o.Store.
func Diagnose(ctx context.Context, o Options) (Diagnosis, error) {
	o.Store = catalog.NewStore(&catalog.Catalog{})
	p, err := newProvider(ctx, o)
	if f, ok := errors.AsType[Finding](err); ok {
		return Diagnosis{Findings: append([]Finding{f}, rivals(ctx, o.Client)...)}, ctx.Err()
	} else if err != nil {
		return Diagnosis{}, err
	}
	found := slices.Concat(p.examine(ctx), p.checkAgentPools())
	var offer []Finding
	if p.settings.Load() != nil {
		offer = slices.Concat(p.checkRoles(ctx), p.checkOffer(ctx), p.checkClasses(ctx))
	}

	passes := []Finding{pass(checkSignIn, "signed in as %s in tenant %s", cmp.Or(p.ObjectID, "an unknown principal"), cmp.Or(p.Tenant, "unknown")),
		pass(checkCluster, "%s in %s, subscription %s", p.ClusterName(), p.region, p.Subscription()), pass(checkRivals, "no other autoscaler is running")}
	if s := p.settings.Load(); s != nil {
		passes = append(passes, pass(checkNetwork, "plugin %s, subnet %s", strings.TrimSpace(s.networkPlugin+" "+s.networkMode), s.subnet.Name))
	}
	passes = slices.DeleteFunc(passes, func(ok Finding) bool {
		return slices.ContainsFunc(found, func(f Finding) bool { return f.Check == ok.Check })
	})
	return Diagnosis{slices.Concat(passes, found, offer), p.Settings()}, ctx.Err()
}

func (p *Provider) checkAgentPools() (found []Finding) {
	for _, pool := range p.managed.Load().AgentPoolProfiles {
		if val(pool.EnableAutoScaling) {
			found = append(found, Finding{checkRivals, Warning, "the cluster autoscaler scales agent pool " + val(pool.Name) + ", so both may buy a node for the same pod",
				fmt.Sprintf("az aks nodepool update -g '%s' --cluster-name %s -n %s --disable-cluster-autoscaler", p.id.ResourceGroupName, p.id.Name, val(pool.Name))})
		}
	}
	return found
}

// need is a role, where it is needed, and the actions of it that joiner uses.
type need struct {
	role, scope string
	actions     []string
}

func (p *Provider) checkRoles(ctx context.Context) (found []Finding) {
	const compute, network = "Microsoft.Compute/virtualMachines/", "Microsoft.Network/"
	s := p.settings.Load()
	for _, n := range []need{
		{"Virtual Machine Contributor", p.nodeGroupID(), []string{compute + "read", compute + "write", compute + "delete", compute + "extensions/write"}},
		{roleNetwork, p.nodeGroupID(), []string{network + "networkInterfaces/read", network + "networkInterfaces/write", network + "networkInterfaces/delete",
			network + "networkInterfaces/join/action", network + "loadBalancers/read", network + "loadBalancers/backendAddressPools/join/action", network + "networkSecurityGroups/join/action"}},
		{roleNetwork, s.subnetID, []string{network + "virtualNetworks/subnets/join/action"}},
		{"Managed Identity Operator", s.kubeletIdentityID, []string{"Microsoft.ManagedIdentity/userAssignedIdentities/assign/action"}},
	} {
		granted, err := p.permissions(ctx, n.scope)
		if err != nil && failureOf(err).status != http.StatusForbidden {
			found = append(found, Finding{checkRoles, Warning, classify("list the permissions on "+n.scope, err).Error(), "az role assignment list --all --assignee " + p.ObjectID})
			continue
		}
		missing := slices.DeleteFunc(n.actions, func(action string) bool {
			return slices.ContainsFunc(granted, func(g permission) bool { return covers(g.Actions, action) && !covers(g.NotActions, action) })
		})
		if len(missing) > 0 {
			found = append(found, fail(checkRoles, "this identity lacks "+strings.Join(missing, ", "), p.grant(n.role, n.scope)))
		}
	}
	if len(found) == 0 {
		return []Finding{pass(checkRoles, "may create and delete VMs and network interfaces in %s", p.nodeGroup)}
	}
	return found
}

// permission is what one role assignment allows.
type permission struct{ Actions, NotActions []string }

func covers(patterns []string, action string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := regexp.MatchString("(?i)^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", action)
		return matched
	})
}

// permissions makes the one call that joiner would need the whole authorization SDK for.
func (p *Provider) permissions(ctx context.Context, scope string) (all []permission, err error) {
	c, err := arm.NewClient("joiner", "v1.0.0", p.credential, p.options)
	if err != nil {
		return nil, err
	}
	for link := runtime.JoinPaths(c.Endpoint(), scope, "providers/Microsoft.Authorization/permissions") + "?api-version=2022-04-01"; link != ""; {
		var page struct {
			Value    []permission
			NextLink string
		}
		if err := getJSON(ctx, c.Pipeline(), link, &page); err != nil {
			return nil, err
		}
		all, link = append(all, page.Value...), page.NextLink
	}
	return all, nil
}

func (p *Provider) checkOffer(ctx context.Context) []Finding {
	sizesErr, pricesErr := p.refreshOffer(ctx)
	if sizesErr != nil {
		return []Finding{p.unreadable(checkOffer, sizesErr, "Reader", "/subscriptions/"+p.Subscription())}
	}
	c := p.opts.Store.Get()
	offer := pass(checkOffer, "%d sizes; prices: %s, as of %s", len(c.Sizes), c.Source, c.PricesAsOf.Format(time.DateOnly))
	if pricesErr != nil {
		offer.Status, offer.Detail, offer.Fix = Warning, offer.Detail+"; "+pricesErr.Error(), "Allow outbound access to "+p.prices
	}
	return []Finding{offer, p.checkQuota(ctx)}
}

// scantQuota is under what four nodes of 4 vCPUs need.
const scantQuota = 16

func (p *Provider) checkQuota(ctx context.Context) Finding {
	quota, err := p.readQuota(ctx)
	if err != nil {
		f := p.unreadable(checkQuota, err, "Reader", "/subscriptions/"+p.Subscription())
		f.Status, f.Detail = Warning, "quota is unknown, so only Azure's refusals limit launches; "+f.Detail
		return f
	}
	regional, spot, withRoom := quota[catalog.RegionalQuota], quota[catalog.SpotQuota], 0
	for key, q := range quota {
		if key != catalog.RegionalQuota && key != catalog.SpotQuota && q.Limit-q.Used >= 2 {
			withRoom++
		}
	}
	f := pass(checkQuota, "%d of %d regional and %d of %d spot vCPUs in use; %d families have room", regional.Used, regional.Limit, spot.Used, spot.Limit, withRoom)
	if regional.Limit-regional.Used < scantQuota || withRoom == 0 {
		f.Status, f.Fix = Warning, fmt.Sprintf("Ask for more with `az quota update`; see what is full with: az vm list-usage -l %s -o table", p.region)
	}
	return f
}

// checkClasses resolves the cluster's node classes, or a default one if it has none.
func (p *Provider) checkClasses(ctx context.Context) (found []Finding) {
	var classes aks.AKSNodeClassList
	if p.opts.Client.List(ctx, &classes) != nil || len(classes.Items) == 0 {
		classes.Items = []aks.AKSNodeClass{{ObjectMeta: metav1.ObjectMeta{Name: "with default settings"}}}
	}
	for _, class := range classes.Items {
		status, err := p.Resolve(ctx, &class)
		if err != nil {
			return append(found, p.unreadable(checkClasses, err, "Reader", "/subscriptions/"+p.Subscription()))
		}
		if ready := meta.FindStatusCondition(status.Conditions, aks.ConditionReady); ready.Status != metav1.ConditionTrue {
			found = append(found, Finding{checkClasses, Warning, "class " + class.Name + " cannot launch nodes: " + ready.Message, "kubectl edit aksnodeclass"})
			continue
		}
		_, image, _ := strings.Cut(status.Images[0].ID, "/images/")
		found = append(found, pass(checkClasses, "class %s boots %s", class.Name, strings.Replace(image, "/versions/", " ", 1)))
	}
	return found
}
