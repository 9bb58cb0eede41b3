package emulator

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
)

// Error is a failure as Azure reports it.
type Error struct {
	Status     int           `json:"-"`
	Code       string        `json:"code"`
	Message    string        `json:"message"`
	RetryAfter time.Duration `json:"-"`
}

func errorf(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *Error {
	return errorf(http.StatusBadRequest, "InvalidParameter", format, args...)
}

func notFound(kind, name string) *Error {
	return errorf(http.StatusNotFound, "ResourceNotFound", "The Resource '%s/%s' under resource group '%s' was not found.", kind, name, NodeResourceGroup)
}

// QuotaExceeded is the refusal of a VM that needs more of a quota than is left.
func QuotaExceeded(quota string, limit, used, wanted int) Error {
	return *errorf(http.StatusConflict, "OperationNotAllowed", "Operation could not be completed as it results in exceeding approved %s quota. "+
		"Additional details - Deployment Model: Resource Manager, Current Limit: %d, Current Usage: %d, Additional Required: %d, (Minimum) New Limit Required: %d.",
		quota, limit, used, wanted, used+wanted)
}

// Errors to inject. Quota, a full subnet, a missing pool, a reserved NIC, a missing role and
// throttling also arise from the Emulator's state.
var (
	SpotQuotaExceeded     = QuotaExceeded("LowPriorityCores", 100, 100, 2)
	FamilyQuotaExceeded   = QuotaExceeded("standardFamily Cores", 100, 100, 2)
	RegionalQuotaExceeded = QuotaExceeded("Total Regional Cores", 100, 100, 2)

	SkuNotAvailable       = *errorf(http.StatusConflict, "SkuNotAvailable", "The requested VM size is currently not available in this location.")
	ZonalAllocationFailed = *errorf(http.StatusConflict, "ZonalAllocationFailed", "Allocation failed. There is not enough capacity for the requested VM size in this zone.")
	AllocationFailed      = *errorf(http.StatusConflict, "AllocationFailed", "Allocation failed. There is not enough capacity for the requested VM size in this region.")
	OverconstrainedZonal  = *errorf(http.StatusConflict, "OverconstrainedZonalAllocationRequest", "Allocation failed. The constraints are too restrictive for this zone.")
	Overconstrained       = *errorf(http.StatusConflict, "OverconstrainedAllocationRequest", "Allocation failed. The constraints are too restrictive.")

	MissingBackendPool = *errorf(http.StatusBadRequest, "InvalidResourceReference", "Resource %s/backendAddressPools/gone referenced by the network interface was not found.", loadBalancerID)
	SubnetIsFull       = *errorf(http.StatusBadRequest, "SubnetIsFull", "The subnet does not have enough capacity for the IP addresses.")
	AnotherOperation   = *errorf(http.StatusTooManyRequests, "RetryableErrorDueToAnotherOperation", "Another operation is in progress on a dependent resource.")
	NICReserved        = *errorf(http.StatusBadRequest, "NicReservedForAnotherVm", "Nic(s) in request is reserved for another Virtual Machine for 180 seconds.")

	AuthorizationFailed       = *unauthorized("Microsoft.Compute/virtualMachines/write", nodeGroupID)
	LinkedAuthorizationFailed = *unlinked("Microsoft.Network/virtualNetworks/subnets/join/action", SubnetID("aks-subnet"))
	DenyAssignment            = *errorf(http.StatusForbidden, "DenyAssignmentAuthorizationFailed", "Access is denied because of a deny assignment at scope '%s'.", nodeGroupID)
	DisallowedByPolicy        = *errorf(http.StatusForbidden, "RequestDisallowedByPolicy", "The resource was disallowed by policy 'Require a tag'.")

	ExtensionFailed        = *scriptFailed(50, "")
	OSProvisioningTimedOut = *errorf(http.StatusInternalServerError, "OSProvisioningTimedOut", "OS Provisioning for the VM did not finish in the allotted time. The VM may still finish provisioning successfully.")
	InternalError          = *errorf(http.StatusInternalServerError, "InternalExecutionError", "An internal execution error occurred. Please retry later.")
	Throttled              = Error{http.StatusTooManyRequests, "OperationNotAllowed", "The server rejected the request because too many requests have been received for this subscription.", 2 * time.Second}

	preempted = *errorf(http.StatusConflict, "OperationPreempted", "Operation execution has been preempted by a more recent operation.")
)

// Fault makes calls fail. An empty field matches everything.
type Fault struct {
	Error Error
	Op    Op
	// Name is that of a VM or NIC, such as aks-default-x7k2p.
	Name string
	// Offering narrows a CreateVM, field by field.
	Offering apis.Offering
	// Late fails the long-running operation and not the request, so a failed resource is left.
	Late bool
	// BootsAfter lets a VM whose create failed late boot all the same, this long afterwards.
	BootsAfter time.Duration
	// Times is how many calls fail, or 0 for all.
	Times int
}

// Inject adds a fault until it is used up or remove is called.
func (e *Emulator) Inject(f Fault) (remove func()) { return enlist(e, &e.faults, &f) }

// SellOut fails the allocation of a size in zones (labels such as westus2-1), or everywhere.
func (e *Emulator) SellOut(size string, zones ...string) (restock func()) {
	if len(zones) == 0 {
		zones = []string{""}
	}
	var removals []func()
	for _, zone := range zones {
		removals = append(removals, e.Inject(Fault{Error: ZonalAllocationFailed, Op: CreateVM, Late: true, Offering: apis.Offering{InstanceType: size, Zone: zone}}))
	}
	return func() {
		for _, remove := range removals {
			remove()
		}
	}
}

// SetFailureRate makes a share of Resource Manager's calls go wrong at random: throttled,
// failed, carried out with the reply lost, or failed at the end of their operation.
func (e *Emulator) SetFailureRate(share float64) {
	defer e.lock()()
	e.failureRate = share
}

func enlist[T any](e *Emulator, list *[]*T, item *T) (remove func()) {
	defer e.lock()()
	*list = append(*list, item)
	return func() {
		defer e.lock()()
		*list = slices.DeleteFunc(*list, func(other *T) bool { return other == item })
	}
}

// spend counts one use of the item at i, and drops it after its last.
func spend[T any](list *[]*T, i int, times *int) {
	if *times--; *times == 0 {
		*list = slices.Delete(*list, i, i+1)
	}
}

func matches[S ~string](want, got S) bool { return want == "" || want == got }

// injected returns the fault that fails r at once, or notes the one that will fail it later.
func (e *Emulator) injected(r *request) *Error {
	i := slices.IndexFunc(e.faults, func(f *Fault) bool {
		return matches(f.Op, r.Op) && matches(f.Name, r.Name) && matches(f.Offering.InstanceType, r.Offering.InstanceType) &&
			matches(f.Offering.Zone, r.Offering.Zone) && matches(f.Offering.CapacityType, r.Offering.CapacityType) &&
			(!f.Late || r.Call.Method != http.MethodGet)
	})
	if i < 0 {
		return nil
	}
	f := e.faults[i]
	spend(&e.faults, i, &f.Times)
	if f.Late {
		r.late = f
		return nil
	}
	if r.Op == CreateVM && f.Error.Status != http.StatusTooManyRequests {
		e.reserveNIC(r.Name, r.Name)
	}
	return &f.Error
}

func (r *request) lateError() *Error {
	if r.late == nil {
		return nil
	}
	return &r.late.Error
}

func (e *Emulator) unreliably(r *request, h handler) (reply, *Error) {
	if e.failureRate == 0 || e.random.Float64() >= e.failureRate {
		return h(r)
	}
	switch how := e.random.IntN(4); {
	case how == 0:
		return reply{}, &Throttled
	case how == 1:
		_, _ = h(r)
	case how == 2 && r.Call.Method != http.MethodGet && r.late == nil:
		r.late = &Fault{Error: InternalError}
		return h(r)
	}
	return reply{}, &InternalError
}

// Deny takes actions such as Microsoft.Compute/virtualMachines/write from the caller's roles.
// It replaces what was denied before.
func (e *Emulator) Deny(actions ...string) {
	defer e.lock()()
	e.denied = actions
}

func (e *Emulator) denies(action string) bool {
	return slices.ContainsFunc(e.denied, func(denied string) bool { return strings.EqualFold(denied, action) })
}

func (e *Emulator) authorize(action, scope string) *Error {
	if e.denies(action) {
		return unauthorized(action, scope)
	}
	return nil
}

func unauthorized(action, scope string) *Error {
	return errorf(http.StatusForbidden, "AuthorizationFailed", "The client does not have authorization to perform action '%s' over scope '%s' or the scope is invalid.", action, scope)
}

func unlinked(action, scope string) *Error {
	return errorf(http.StatusForbidden, "LinkedAuthorizationFailed", "The client does not have permission to perform action '%s' on the linked scope(s) '%s'.", action, scope)
}

type permission struct {
	Actions    []string `json:"actions"`
	NotActions []string `json:"notActions"`
}

func (e *Emulator) listPermissions(*request) (reply, *Error) {
	return ok(page[permission]{Value: []permission{{Actions: []string{"*"}, NotActions: e.denied}}})
}
