package emulator

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

// OutboundPool is the backend pool without which a node has no way out.
const OutboundPool = "aksOutboundBackendPool"

const (
	suffix          = "12345678"
	networkID       = nodeGroupID + "/providers/Microsoft.Network"
	vnetName        = "aks-vnet-" + suffix
	vnetID          = networkID + "/virtualNetworks/" + vnetName
	vnetGUID        = "00000000-0000-0000-0000-000000001e70"
	securityGroup   = "aks-agentpool-" + suffix + "-nsg"
	securityGroupID = networkID + "/networkSecurityGroups/" + securityGroup
	loadBalancerID  = networkID + "/loadBalancers/kubernetes"

	reservedAddresses = 5
	nicReservation    = 180 * time.Second
)

type subnet struct{ addresses, used int }

// SubnetID is the resource ID of a subnet of the cluster's network. The cluster's own is aks-subnet.
func SubnetID(name string) string { return vnetID + "/subnets/" + name }

// SetSubnet adds or resizes a subnet. Azure keeps 5 of its addresses.
func (e *Emulator) SetSubnet(name string, addresses int) {
	defer e.lock()()
	if e.subnets[name] == nil {
		e.subnets[name] = &subnet{}
	}
	e.subnets[name].addresses = addresses
}

// SetBackendPools replaces the pools of the cluster's load balancer.
func (e *Emulator) SetBackendPools(names ...string) {
	defer e.lock()()
	e.pools = names
}

type reference struct {
	ID string `json:"id"`
}

// resource is the envelope of everything in Resource Manager.
type resource[P any] struct {
	ID         string            `json:"id,omitempty"`
	Name       string            `json:"name,omitempty"`
	Location   string            `json:"location,omitempty"`
	Tags       map[string]string `json:"tags,omitempty"`
	Properties P                 `json:"properties"`
}

type networkProperties struct {
	ResourceGUID        string                        `json:"resourceGuid,omitempty"`
	BackendAddressPools []resource[networkProperties] `json:"backendAddressPools,omitempty"`
}

func networkResource(id string, p networkProperties) resource[networkProperties] {
	return resource[networkProperties]{ID: id, Name: path.Base(id), Properties: p}
}

func only[T any](item T) (reply, *Error) { return ok(page[T]{Value: []T{item}}) }

func (e *Emulator) listVNets(*request) (reply, *Error) {
	return only(networkResource(vnetID, networkProperties{ResourceGUID: vnetGUID}))
}

func (e *Emulator) getVNet(r *request) (reply, *Error) {
	if r.PathValue("vnet") != vnetName {
		return reply{}, notFound("Microsoft.Network/virtualNetworks", r.PathValue("vnet"))
	}
	return ok(networkResource(vnetID, networkProperties{ResourceGUID: vnetGUID}))
}

func (e *Emulator) getSubnet(r *request) (reply, *Error) {
	name := r.PathValue("subnet")
	if r.PathValue("vnet") != vnetName || e.subnets[name] == nil {
		return reply{}, notFound("Microsoft.Network/virtualNetworks/subnets", name)
	}
	return ok(networkResource(SubnetID(name), networkProperties{}))
}

func (e *Emulator) listSecurityGroups(*request) (reply, *Error) {
	return only(networkResource(securityGroupID, networkProperties{}))
}

func poolID(name string) string { return loadBalancerID + "/backendAddressPools/" + name }

func (e *Emulator) listLoadBalancers(*request) (reply, *Error) {
	var p networkProperties
	for _, name := range e.pools {
		p.BackendAddressPools = append(p.BackendAddressPools, networkResource(poolID(name), networkProperties{}))
	}
	return only(networkResource(loadBalancerID, p))
}

type ipConfiguration struct {
	Primary bool        `json:"primary"`
	Subnet  reference   `json:"subnet"`
	Pools   []reference `json:"loadBalancerBackendAddressPools"`
}

type nicProperties struct {
	ProvisioningState string                      `json:"provisioningState"`
	Accelerated       bool                        `json:"enableAcceleratedNetworking,omitempty"`
	IPConfigurations  []resource[ipConfiguration] `json:"ipConfigurations,omitempty"`
	SecurityGroup     *reference                  `json:"networkSecurityGroup,omitempty"`
	VirtualMachine    *reference                  `json:"virtualMachine,omitempty"`
}

// NIC is a network interface, for inspection.
type NIC struct {
	Name string
	Tags map[string]string
	// VM is the name of the VM that it is attached to, if any.
	VM                    string
	Subnet, SecurityGroup string
	Addresses             int
	Pools                 []string
	Accelerated           bool
}

type nic struct {
	NIC
	state         string
	reservedFor   string
	reservedUntil time.Time
}

func nicID(name string) string { return networkID + "/networkInterfaces/" + name }

func (e *Emulator) renderNIC(n *nic) resource[nicProperties] {
	p := nicProperties{ProvisioningState: n.state, Accelerated: n.Accelerated}
	if n.VM != "" {
		p.VirtualMachine = &reference{vmID(n.VM)}
	}
	return resource[nicProperties]{nicID(n.Name), n.Name, e.catalog.Region, n.Tags, p}
}

func (e *Emulator) listNICs(r *request) (reply, *Error) {
	return ok(pageByName(r, e.pageSize, e.nics, e.renderNIC))
}

func (e *Emulator) getNIC(r *request) (reply, *Error) {
	n := e.nics[r.Name]
	if n == nil {
		return reply{}, notFound("Microsoft.Network/networkInterfaces", r.Name)
	}
	return ok(e.renderNIC(n))
}

func (e *Emulator) putNIC(r *request) (reply, *Error) {
	var body resource[nicProperties]
	if fault := r.decode(&body); fault != nil {
		return reply{}, fault
	}
	next, fault := e.checkNIC(r.Name, body)
	if fault != nil {
		return reply{}, fault
	}
	n, status := e.nics[r.Name], http.StatusOK
	if n == nil {
		n, status = &nic{}, http.StatusCreated
	} else if n.state == creating || n.state == deleting {
		return reply{}, &AnotherOperation
	}
	target, freed := e.subnets[next.Subnet], 0
	if n.Subnet == next.Subnet {
		freed = n.Addresses
	}
	if target.used-freed+next.Addresses > target.addresses-reservedAddresses {
		return reply{}, errorf(http.StatusBadRequest, SubnetIsFull.Code, "Subnet %s does not have enough capacity for %d IP addresses.", next.Subnet, next.Addresses)
	}
	e.removeNIC(r.Name)
	next.VM = n.VM
	n.NIC, n.state = next, creating
	e.addNIC(n)
	op := e.operate(r, e.timing.NIC, func(fault *Error) { n.state = stateAfter(fault) })
	return reply{status, e.renderNIC(n), op}, nil
}

func (e *Emulator) checkNIC(name string, body resource[nicProperties]) (NIC, *Error) {
	p := body.Properties
	n := NIC{Name: name, Tags: body.Tags, Addresses: len(p.IPConfigurations), Accelerated: p.Accelerated}
	missing := func(id string) *Error {
		return errorf(http.StatusBadRequest, MissingBackendPool.Code, "Resource %s referenced by resource %s was not found.", id, nicID(name))
	}
	if fault := e.checkEnvelope(body.Location, body.Tags); fault != nil {
		return n, fault
	}
	if n.Addresses == 0 || n.Addresses > 256 || !p.IPConfigurations[0].Properties.Primary {
		return n, invalid("A network interface needs 1 to 256 IP configurations, of which the first is primary.")
	}
	primary := p.IPConfigurations[0].Properties
	n.Subnet = strings.ToLower(path.Base(primary.Subnet.ID))
	if e.subnets[n.Subnet] == nil || !strings.EqualFold(primary.Subnet.ID, SubnetID(n.Subnet)) {
		return n, missing(primary.Subnet.ID)
	}
	if join := "Microsoft.Network/virtualNetworks/subnets/join/action"; e.denies(join) {
		return n, unlinked(join, primary.Subnet.ID)
	}
	for _, pool := range primary.Pools {
		i := slices.IndexFunc(e.pools, func(name string) bool { return strings.EqualFold(poolID(name), pool.ID) })
		if i < 0 {
			return n, missing(pool.ID)
		}
		if strings.HasSuffix(pool.ID, "-ipv6") {
			return n, invalid("An IPv4 configuration cannot join the IPv6 pool %s.", pool.ID)
		}
		n.Pools = append(n.Pools, e.pools[i])
	}
	if p.SecurityGroup != nil {
		if !strings.EqualFold(p.SecurityGroup.ID, securityGroupID) {
			return n, missing(p.SecurityGroup.ID)
		}
		n.SecurityGroup = securityGroup
	}
	return n, nil
}

func (e *Emulator) checkEnvelope(location string, tags map[string]string) *Error {
	if !strings.EqualFold(location, e.catalog.Region) {
		return errorf(http.StatusBadRequest, "InvalidResourceLocation", "The location must be '%s', not '%s'.", e.catalog.Region, location)
	}
	return checkTags(tags)
}

func checkTags(tags map[string]string) *Error {
	seen := map[string]bool{}
	for key, value := range tags {
		if len(tags) > 50 || seen[strings.ToLower(key)] || len(key) > 512 || len(value) > 256 || strings.ContainsAny(key, `<>%&\?/`) {
			return errorf(http.StatusBadRequest, "InvalidTag", "The tag '%s' is repeated, too long, one too many, or has a reserved character.", key)
		}
		seen[strings.ToLower(key)] = true
	}
	return nil
}

// tags reads the body of a PATCH, which replaces all of a resource's tags.
func (r *request) tags() (map[string]string, *Error) {
	var body resource[struct{}]
	if fault := r.decode(&body); fault != nil {
		return nil, fault
	}
	return body.Tags, checkTags(body.Tags)
}

func (e *Emulator) patchNIC(r *request) (reply, *Error) {
	tags, fault := r.tags()
	if fault != nil {
		return reply{}, fault
	}
	if n := e.nics[r.Name]; n != nil {
		n.Tags = tags
	}
	return e.getNIC(r)
}

func (e *Emulator) deleteNIC(r *request) (reply, *Error) {
	n := e.nics[r.Name]
	switch {
	case n == nil:
		return reply{status: http.StatusNoContent}, nil
	case n.VM != "":
		return reply{}, errorf(http.StatusBadRequest, "NicInUse", "Network interface %s is used by %s.", n.Name, vmID(n.VM))
	case time.Now().Before(n.reservedUntil):
		return reply{}, &NICReserved
	}
	n.state = deleting
	return accepted(e.operate(r, e.timing.NIC, func(fault *Error) {
		if n.state = stateAfter(fault); fault == nil && e.nics[n.Name] == n {
			e.removeNIC(n.Name)
		}
	}))
}

func (e *Emulator) addNIC(n *nic) {
	e.nics[n.Name] = n
	e.subnets[n.Subnet].used += n.Addresses
}

func (e *Emulator) removeNIC(name string) {
	if n := e.nics[name]; n != nil {
		e.subnets[n.Subnet].used -= n.Addresses
		delete(e.nics, name)
	}
}

// reserveNIC holds a NIC for a VM whose create was refused.
func (e *Emulator) reserveNIC(name, vm string) {
	if n := e.nics[name]; n != nil && n.VM == "" {
		n.reservedFor, n.reservedUntil = vm, time.Now().Add(nicReservation)
	}
}
