package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/Azure/agentbaker/aks-node-controller/pkg/nodeconfigutils"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/timing"
)

// launch is everything that one node is made from.
type launch struct {
	cloud.Request
	*settings
	hardware
	// spec is the class's, with its defaults.
	spec                    *aks.Spec
	name, region, nodeGroup string
	subscription, imageID   string
	environment             environment
	tags                    tags
	credentials             credentials
}

// Launch implements cloud.Provider.
func (p *Provider) Launch(ctx context.Context, req cloud.Request) (cloud.Instance, error) {
	req.Offering.PricePerHour = 0
	if m, err := p.adopt(ctx, req); err == nil {
		m.Adopted = true
		return m.Instance, nil
	} else if !errors.Is(err, cloud.ErrNotFound) {
		return cloud.Instance{}, err
	}
	l, err := p.prepare(ctx, req)
	if err != nil {
		return cloud.Instance{}, err
	}
	vm, err := l.vm()
	if err != nil {
		return cloud.Instance{}, refused("InvalidNodeClass", "cannot describe the node %s: %v", l.name, err)
	}
	if err := p.putNIC(ctx, l); err != nil {
		return cloud.Instance{}, err
	}
	defer p.usageChanged()
	created := time.Now()
	poller, err := p.vms.BeginCreateOrUpdate(ctx, p.nodeGroup, l.name, vm, nil)
	if err := await(ctx, p.throttle, poller, err); err != nil {
		return p.failed(ctx, req, classifyCreate(err, l.size, req.Offering, p.opts.Store.Get()))
	}
	return cloud.Instance{Claim: req.Claim.Name, ProviderID: p.providerID(req.Claim.Name), Offering: req.Offering, ImageID: l.imageID, Created: created, Own: true}, nil
}

// failed looks at what a create left, since an error may hide a VM that is fine or one that is broken.
func (p *Provider) failed(ctx context.Context, req cloud.Request, cause error) (cloud.Instance, error) {
	m, err := p.settled(ctx, req.Claim.Name)
	switch {
	case errors.Is(err, cloud.ErrNotFound):
		return cloud.Instance{}, cause
	case err != nil:
		return cloud.Instance{}, err
	case m.state == stateFailed || m.state == stateDeleting:
		return cloud.Instance{}, cmp.Or(p.deleteVM(ctx, m.Claim), cause)
	}
	return m.Instance, nil
}

// settled returns a claim's VM once it is no longer being created.
func (p *Provider) settled(ctx context.Context, claim string) (*machine, error) {
	for wait := time.Second; ; wait = min(2*wait, slowestPoll) {
		m, err := p.getVM(ctx, claim)
		if err != nil || m.state != stateCreating {
			return m, err
		}
		if err := cmp.Or(timing.Sleep(ctx, wait), p.throttle.polls.Wait(ctx)); err != nil {
			return nil, err
		}
	}
}

// adopt returns the VM that an earlier launch of the claim made. It removes one
// that is of no use, and fails with cloud.ErrNotFound if a new one should be made.
func (p *Provider) adopt(ctx context.Context, req cloud.Request) (*machine, error) {
	m, err := p.settled(ctx, req.Claim.Name)
	if err != nil || m.state != stateFailed && m.state != stateDeleting {
		return m, err
	}
	var cause *cloud.Error
	if m.state == stateFailed {
		f, err := p.causeOf(ctx, m)
		if err != nil {
			return nil, err
		}
		// A failed extension or update also marks a VM as failed. That one runs, and may have pods.
		if f.code == "VMExtensionProvisioningError" || len(m.installed) > 0 {
			return m, nil
		}
		c := p.opts.Store.Get()
		cause, _ = errors.AsType[*cloud.Error](classifyCreate(f, c.Size(m.Offering.InstanceType), m.Offering, c))
	}
	if err := p.deleteVM(ctx, m.Claim); err != nil {
		return nil, err
	}
	if cause != nil && cause.Class == cloud.Unavailable {
		if m.Offering == req.Offering {
			return nil, cause
		}
		p.opts.Store.Block(cause.Blocks...)
	}
	return nil, cloud.ErrNotFound
}

// causeOf reads why a VM failed, for when nobody saw its operation end.
func (p *Provider) causeOf(ctx context.Context, m *machine) (*failure, error) {
	name := cloud.NodeName(m.Claim)
	got, err := p.vms.Get(ctx, p.nodeGroup, name, &armcompute.VirtualMachinesClientGetOptions{Expand: new(armcompute.InstanceViewTypesInstanceView)})
	if err != nil {
		return nil, classify("read the VM "+name, err)
	}
	for _, status := range val(val(got.Properties).InstanceView).Statuses {
		if code, ok := strings.CutPrefix(val(status.Code), "ProvisioningState/failed/"); ok {
			return &failure{code: code, message: val(status.Message)}, nil
		}
	}
	return &failure{code: stateFailed}, nil
}

// prepare gathers a launch, and refuses before anything is made what Azure would refuse after.
func (p *Provider) prepare(ctx context.Context, req cloud.Request) (l *launch, err error) {
	if refusal := p.refusal.Load(); refusal != nil {
		return nil, refusal
	}
	l = &launch{Request: req, settings: p.settings.Load(), hardware: (*p.hardware.Load())[req.Offering.InstanceType], spec: req.Class.Spec.Defaulted(),
		name: cloud.NodeName(req.Claim.Name), region: p.region, nodeGroup: p.nodeGroup, subscription: p.Subscription(), environment: p.environment}
	unfit := func(why string) error {
		return &cloud.Error{Class: cloud.Unavailable, Code: "UnfitSize", Message: req.Offering.InstanceType + " " + why,
			Blocks: []catalog.Block{{InstanceType: req.Offering.InstanceType, Reason: why, Until: time.Now().Add(sizeRejected)}}}
	}
	switch invalid := invalidClass(req.Class); {
	case invalid != "":
		return nil, refused("InvalidNodeClass", "AKSNodeClass %s: %s", req.Class.Name, invalid)
	case len(req.Class.Status.Images) == 0 || req.Class.Status.KubernetesVersion == "":
		return nil, fmt.Errorf("AKSNodeClass %s has no image yet", req.Class.Name)
	case len(l.name) > 63:
		return nil, refusedName("NameTooLong", "the node name %s has over 63 characters; give its NodePool a name of at most 53", l.name)
	case l.size == nil:
		return nil, unfit("is not offered to this subscription in " + p.region)
	case l.size.Unfit(req.Class) != "":
		// The planner knows this too, so no other class need lose the size.
		return nil, &cloud.Error{Class: cloud.Unavailable, Code: "UnfitSize", Message: l.size.Name + " " + l.size.Unfit(req.Class)}
	}
	if l.imageID = imageFor(req.Class.Status.Images, l.hardware); l.imageID == "" {
		return nil, unfit("can boot no image of AKSNodeClass " + req.Class.Name)
	}
	l.tags, _ = tagsOf(req.Class, l.marks(req.Claim, true)) // invalidClass has checked them
	l.credentials, err = p.credentials(ctx)
	return l, err
}

type extension struct{ name, publisher, kind, version string }

var (
	// The custom data starts the bootstrap by itself. This extension only waits for it, and so makes a failure visible.
	scriptExtension = extension{"cse-agent-karpenter", "Microsoft.Azure.Extensions", "CustomScript", "2.0"}
	// This one marks the VM as an AKS node.
	billingExtension = extension{"computeAksLinuxBilling", "Microsoft.AKS", "Compute.AKS.Linux.Billing", "1.0"}

	nodeExtensions = []extension{scriptExtension, billingExtension}
)

// Finish implements cloud.Provider. Putting an extension again only repeats its result.
func (p *Provider) Finish(ctx context.Context, claim string) error {
	m, err := p.getVM(ctx, claim)
	if err != nil {
		return err
	}
	name := cloud.NodeName(claim)
	for _, x := range nodeExtensions {
		// Karpenter's VMs boot from a script of their own, which the extension would wait for in vain.
		if m.has(x) || x == scriptExtension && !m.Own {
			continue
		}
		doing, props := "add the extension "+x.name+" to "+name, &armcompute.VirtualMachineExtensionProperties{
			Publisher: &x.publisher, Type: &x.kind, TypeHandlerVersion: &x.version, AutoUpgradeMinorVersion: new(true), Settings: struct{}{},
		}
		if x == scriptExtension {
			doing, props.ProtectedSettings = "bootstrap "+name, map[string]string{"commandToExecute": nodeconfigutils.CSE}
		}
		poller, err := p.extensions.BeginCreateOrUpdate(ctx, p.nodeGroup, name, x.name, armcompute.VirtualMachineExtension{Location: &p.region, Tags: m.tags, Properties: props}, nil)
		if err := await(ctx, p.throttle, poller, err); err != nil {
			err = classify(doing, err)
			// A node is fit for work without the billing extension, so its failure is no reason to remove one.
			if e, ok := errors.AsType[*cloud.Error](err); ok && e.Class == cloud.Bootstrap && x != scriptExtension {
				e.Class = cloud.Transient
			}
			return err
		}
	}
	return nil
}
