package emulator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
)

// VMs returns the VMs, by name. Their maps must not be changed.
func (e *Emulator) VMs() (vms []VM) {
	defer e.lock()()
	for _, name := range slices.Sorted(maps.Keys(e.vms)) {
		vms = append(vms, e.vms[name].copy())
	}
	return vms
}

// VM returns the VM of a name such as aks-default-x7k2p.
func (e *Emulator) VM(name string) (VM, bool) {
	defer e.lock()()
	if v := e.vms[name]; v != nil {
		return v.copy(), true
	}
	return VM{}, false
}

func (v *vm) copy() VM {
	out := v.VM
	out.Extensions = slices.Clone(v.Extensions)
	return out
}

// NICs returns the network interfaces, by name. Their maps must not be changed.
func (e *Emulator) NICs() (nics []NIC) {
	defer e.lock()()
	for _, name := range slices.Sorted(maps.Keys(e.nics)) {
		nics = append(nics, e.nics[name].NIC)
	}
	return nics
}

// Calls returns the calls of the given kinds, or all, oldest first.
func (e *Emulator) Calls(ops ...Op) []Call {
	defer e.lock()()
	return slices.DeleteFunc(slices.Clone(e.calls), func(c Call) bool { return len(ops) > 0 && !slices.Contains(ops, c.Op) })
}

// Maker says whose tags a seeded VM has.
type Maker int

// The makers.
const (
	Joiner Maker = iota
	Karpenter
	Stranger
)

// Seed describes a VM that exists already, with its NIC. Its Node is the caller's to make.
type Seed struct {
	// Claim names it aks-<Claim>.
	Claim, Pool string
	Offering    apis.Offering
	Maker       Maker
	// Tags are added to the maker's, and override them.
	Tags map[string]string
	// Created defaults to now, and ImageID to the latest Ubuntu 24.04 for the size.
	Created time.Time
	ImageID string
	// OnlyNIC leaves the VM out.
	OnlyNIC bool
}

// Seed adds a VM without a request, replacing any of its name, and returns it.
func (e *Emulator) Seed(s Seed) VM {
	defer e.lock()()
	name, tags := "aks-"+s.Claim, map[string]string{}
	if old := e.vms[name]; old != nil {
		e.removeVM(old)
	}
	if s.Maker != Stranger {
		tags = map[string]string{"karpenter.azure.com_cluster": ClusterName, "karpenter.sh_nodepool": cmp.Or(s.Pool, "default"), "compute.aks.billing": "linux"}
	}
	if s.Maker == Joiner {
		tags["joiner.sh_nodeclaim"] = s.Claim
	}
	maps.Copy(tags, s.Tags)
	e.removeNIC(name)
	e.addNIC(&nic{NIC: NIC{Name: name, Tags: tags, Subnet: "aks-subnet", Addresses: 1}, state: succeeded})
	if s.OnlyNIC {
		return VM{}
	}
	if s.Created.IsZero() {
		s.Created = time.Now()
	}
	size := e.catalog.Size(s.Offering.InstanceType)
	s.Offering.PricePerHour, s.Offering.Zone = 0, cmp.Or(s.Offering.Zone, aks.NoZone)
	v := &vm{deletesNIC: true, provisioned: true, VM: VM{
		Name: name, ProviderID: ProviderID(name), Offering: s.Offering, Tags: tags, Created: s.Created, State: succeeded, NIC: name, Joined: true,
		ImageID: cmp.Or(s.ImageID, e.latestUbuntu(size != nil && size.Arch == "arm64")), Extensions: []Extension{{"computeakslinuxbilling", billingType, succeeded, tags}},
	}}
	if s.Maker == Joiner {
		v.Extensions = append(v.Extensions, Extension{"cse-agent-karpenter", scriptType, succeeded, tags})
	}
	e.addVM(v)
	return v.copy()
}

// Evict takes a VM away as Azure takes back a spot one, after telling its node. With no notice it just vanishes.
func (e *Emulator) Evict(name string, notice time.Duration) error {
	defer e.lock()()
	v := e.vms[name]
	if v == nil {
		return fmt.Errorf("there is no VM %s", name)
	}
	if notice > 0 {
		condition := corev1.NodeCondition{Type: "PreemptionScheduled", Status: corev1.ConditionTrue, Reason: "SpotEvictionIncoming",
			Message: "Preempt Scheduled: " + time.Now().Add(notice).UTC().Format(http.TimeFormat), LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()}
		// Azure's notice is best effort too.
		e.tell(func(ctx context.Context) { _ = e.cluster.SetCondition(ctx, name, condition) })
	}
	e.after(notice, func() {
		if e.vms[name] == v && v.State != deleting {
			e.powerOff(v)
			e.removeVM(v)
		}
	})
	return nil
}
