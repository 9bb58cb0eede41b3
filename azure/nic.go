package azure

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

// poolsLife is short because a first internal Service adds a load balancer, which new nodes must join.
const poolsLife = time.Minute

func (p *Provider) putNIC(ctx context.Context, l *launch) error {
	if _, err := p.hasNIC(ctx, l.name); err != nil {
		return err
	}
	put := func() error {
		pools, err := p.backendPools(ctx)
		if err != nil {
			return err
		}
		poller, err := p.nics.BeginCreateOrUpdate(ctx, p.nodeGroup, l.name, l.nic(pools), nil)
		return await(ctx, p.throttle, poller, err)
	}
	err := put()
	if err != nil && failureOf(err).code == codeMissingReference {
		p.pools.forget("")
		err = put()
	}
	return classify("create the network interface "+l.name, err)
}

// backendPools lists the pools that take NICs, among them the nodes' way out.
func (p *Provider) backendPools(ctx context.Context) ([]*armnetwork.BackendAddressPool, error) {
	return p.pools.get(ctx, "", poolsLife, func() (pools []*armnetwork.BackendAddressPool, err error) {
		balancers, err := collect(ctx, p.loadBalancers.NewListPager(p.nodeGroup, nil),
			func(page armnetwork.LoadBalancersClientListResponse) []*armnetwork.LoadBalancer { return page.Value })
		for _, lb := range balancers {
			if name := val(lb.Name); name != "kubernetes" && name != "kubernetes-internal" {
				continue
			}
			for _, pool := range val(lb.Properties).BackendAddressPools {
				byAddress := slices.ContainsFunc(val(pool.Properties).LoadBalancerBackendAddresses, func(a *armnetwork.LoadBalancerBackendAddress) bool {
					return val(val(a.Properties).IPAddress) != ""
				})
				if !byAddress && !strings.HasSuffix(strings.ToLower(val(pool.Name)), "-ipv6") {
					pools = append(pools, &armnetwork.BackendAddressPool{ID: pool.ID})
				}
			}
		}
		return pools, classify("list the load balancers of "+p.nodeGroup, err)
	})
}

func (l *launch) nic(pools []*armnetwork.BackendAddressPool) armnetwork.Interface {
	subnet := l.subnetOf(l.spec)
	address := func(name string, pools []*armnetwork.BackendAddressPool) *armnetwork.InterfaceIPConfiguration {
		return &armnetwork.InterfaceIPConfiguration{Name: &name, Properties: &armnetwork.InterfaceIPConfigurationPropertiesFormat{
			Primary: new(name == l.name), PrivateIPAllocationMethod: new(armnetwork.IPAllocationMethodDynamic),
			Subnet: &armnetwork.Subnet{ID: new(subnet.String())}, LoadBalancerBackendAddressPools: pools,
		}}
	}
	props := &armnetwork.InterfacePropertiesFormat{
		IPConfigurations:            []*armnetwork.InterfaceIPConfiguration{address(l.name, pools)},
		EnableAcceleratedNetworking: &l.size.AcceleratedNetworking, EnableIPForwarding: new(false),
	}
	for i := 1; l.nodeSubnet() && i < l.podLimit(); i++ {
		props.IPConfigurations = append(props.IPConfigurations, address("ipconfig"+strconv.Itoa(i), nil))
	}
	// AKS puts its security group on the subnet that it makes, and elsewhere on each NIC.
	if !managedVNet.MatchString(subnet.Parent.Name) || subnet.Name != "aks-subnet" || !strings.EqualFold(subnet.ResourceGroupName, l.nodeGroup) {
		props.NetworkSecurityGroup = &armnetwork.SecurityGroup{ID: &l.securityGroupID}
	}
	return armnetwork.Interface{Location: &l.region, Tags: l.tags, Properties: props}
}
