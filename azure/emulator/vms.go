package emulator

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	configv1 "github.com/Azure/agentbaker/aks-node-controller/pkg/gen/aksnodeconfig/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
)

// VM is a virtual machine, for inspection.
type VM struct {
	Name, ProviderID string
	// Offering has no price.
	Offering apis.Offering
	ImageID  string
	Tags     map[string]string
	Created  time.Time
	// State is Creating, Succeeded, Failed or Deleting.
	State string
	NIC   string
	// Request is the JSON that created it, and Config its decoded custom data. A seeded VM has neither.
	Request []byte
	Config  *configv1.Configuration
	// DiskGB is the size of the OS disk, and Placement where it lies if it is ephemeral.
	DiskGB    int
	Placement string
	// Extensions are in the order of their creation.
	Extensions []Extension
	// Joined is true once its node has registered. Until then Problem may say why it has not.
	Joined  bool
	Problem string
}

type vm struct {
	VM
	customData string
	identities []string
	// deletesNIC is the NIC's delete option.
	deletesNIC bool
	operation  *operation
	failure    *Error
	quirk      Quirk
	// provisioned is true once the bootstrap script has ended, with exitCode. waiting runs then.
	provisioned bool
	exitCode    int
	waiting     []func()
}

func vmID(name string) string {
	// Azure's compute service gives the group's name in upper case.
	return subscriptionID + "/resourceGroups/" + strings.ToUpper(NodeResourceGroup) + "/providers/Microsoft.Compute/virtualMachines/" + name
}

func (e *Emulator) renderVM(v *vm) (out vmResource) {
	out.ID, out.Name, out.Location, out.Tags = vmID(v.Name), v.Name, e.catalog.Region, v.Tags
	if zone := catalog.ARMZone(v.Offering.Zone); zone != "" {
		out.Zones = []string{zone}
	}
	p := &out.Properties
	p.ProvisioningState, p.TimeCreated, p.Priority = v.State, v.Created, "Regular"
	p.HardwareProfile.VMSize, p.StorageProfile.ImageReference.CommunityGalleryImageID = v.Offering.InstanceType, v.ImageID
	if v.Offering.CapacityType == karpv1.CapacityTypeSpot {
		p.Priority = "Spot"
	}
	return out
}

func (e *Emulator) listVMs(r *request) (reply, *Error) {
	return ok(pageByName(r, e.pageSize, e.vms, e.renderVM))
}

func missingVM(name string) *Error { return notFound("Microsoft.Compute/virtualMachines", name) }

func (e *Emulator) getVM(r *request) (reply, *Error) {
	v := e.vms[r.Name]
	if v == nil {
		return reply{}, missingVM(r.Name)
	}
	out := e.renderVM(v)
	for _, x := range v.Extensions {
		out.Resources = append(out.Resources, renderExtension(v, x))
	}
	if r.URL.Query().Get("$expand") == "instanceView" {
		status := instanceStatus{Code: "ProvisioningState/" + strings.ToLower(v.State)}
		if v.State == failed {
			status = instanceStatus{status.Code + "/" + v.failure.Code, v.failure.Message}
		}
		out.Properties.InstanceView.Statuses = []instanceStatus{status}
	}
	return ok(out)
}

func (e *Emulator) putVM(r *request) (reply, *Error) {
	var body vmResource
	if fault := r.decode(&body); fault != nil {
		return reply{}, fault
	}
	if v := e.vms[r.Name]; v != nil {
		switch {
		case v.State == deleting:
			return reply{}, beingDeleted(v)
		case v.Offering != r.Offering || v.customData != body.Properties.OSProfile.CustomData:
			return reply{}, errorf(http.StatusConflict, "PropertyChangeNotAllowed", "Changing the zone, priority or custom data of VM %s is not allowed.", v.Name)
		}
		return reply{http.StatusOK, e.renderVM(v), v.operation}, nil
	}
	v, fault := e.checkVM(r, &body)
	if fault != nil {
		e.reserveNIC(body.nicName(), r.Name)
		return reply{}, fault
	}
	v.quirk = e.takeQuirk(v)
	e.addVM(v)
	v.operation = e.operate(r, e.timing.Create, func(fault *Error) {
		v.State, v.failure = stateAfter(fault), fault
		if fault == nil {
			e.after(e.timing.Boot, func() { e.boot(v) })
		} else if r.late.BootsAfter > 0 {
			e.after(r.late.BootsAfter, func() { e.boot(v) })
		}
	})
	return reply{http.StatusCreated, e.renderVM(v), v.operation}, nil
}

func beingDeleted(v *vm) *Error {
	return errorf(http.StatusConflict, "OperationNotAllowed", "The operation is not allowed on VM '%s' since it is marked for deletion.", v.Name)
}

// changeable returns the VM that r wants to change.
func (e *Emulator) changeable(r *request) (*vm, *Error) {
	v := e.vms[r.Name]
	switch {
	case v == nil:
		return nil, missingVM(r.Name)
	case v.State == deleting:
		return nil, beingDeleted(v)
	}
	return v, nil
}

func (e *Emulator) patchVM(r *request) (reply, *Error) {
	v, absent := e.changeable(r)
	tags, fault := r.tags()
	if fault = cmp.Or(absent, fault, r.lateError()); fault != nil {
		return reply{}, fault
	}
	v.Tags = tags
	return ok(e.renderVM(v))
}

func (e *Emulator) deleteVM(r *request) (reply, *Error) {
	v := e.vms[r.Name]
	if v == nil {
		return reply{status: http.StatusNoContent}, nil
	}
	if v.State != deleting {
		e.powerOff(v)
		v.operation = e.operate(r, e.timing.Delete, func(fault *Error) {
			if fault != nil {
				v.State, v.failure = failed, fault
				return
			}
			e.removeVM(v)
		})
	}
	return accepted(v.operation)
}

func (e *Emulator) addVM(v *vm) {
	e.vms[v.Name], e.nics[v.NIC].VM = v, v.Name
	e.nics[v.NIC].reservedUntil = time.Time{}
	e.useQuota(v.Offering, 1)
}

// powerOff stops the node, and cuts short the operations on the VM.
func (e *Emulator) powerOff(v *vm) {
	v.State = deleting
	if v.operation != nil {
		e.end(v.operation, &preempted)
	}
	e.endScript(v)
	e.tell(func(context.Context) {
		unlock := e.lock()
		joined := v.Joined
		unlock()
		if joined {
			e.cluster.Stop(v.Name)
		}
	})
}

func (e *Emulator) removeVM(v *vm) {
	if e.vms[v.Name] != v {
		return
	}
	delete(e.vms, v.Name)
	e.useQuota(v.Offering, -1)
	if e.nics[v.NIC].VM = ""; v.deletesNIC {
		e.removeNIC(v.NIC)
	}
}
