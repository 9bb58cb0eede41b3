// Package cloud is what the engine asks of a cloud, and the typed errors that come back.
package cloud

import (
	"context"
	"errors"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
)

// Provider makes and removes the VMs of NodeClaims. Everything is named after the claim,
// every method is safe to repeat after a crash, and all may be called concurrently.
type Provider interface {
	// Resolve works out what new nodes of a class get. A fault in the class is a false
	// condition, not an error. It is cheap to call often.
	Resolve(ctx context.Context, class *aks.AKSNodeClass) (aks.Status, error)
	// Launch creates the claim's VM and waits until the cloud has it running. If the VM
	// exists it is adopted, whatever its offering. After an *Error of class Unavailable
	// no VM is left, so another offering can be tried.
	Launch(ctx context.Context, req Request) (Instance, error)
	// Finish completes a launched VM and waits for its bootstrap to report.
	Finish(ctx context.Context, claim string) error
	// Retag brings the tags of a VM in line with its class.
	Retag(ctx context.Context, claim *karpv1.NodeClaim, class *aks.AKSNodeClass) error
	// Get returns the claim's VM, or ErrNotFound.
	Get(ctx context.Context, claim string) (Instance, error)
	// List returns everything of this cluster that is joiner's or a Karpenter's, or fails as a whole.
	List(ctx context.Context) ([]Instance, error)
	// Delete removes all that the claim has in the cloud, and returns nil once it is gone.
	// It refuses what List would not return.
	Delete(ctx context.Context, claim string) error
}

// Request asks for one VM.
type Request struct {
	Claim *karpv1.NodeClaim
	// Class has its status resolved.
	Class    *aks.AKSNodeClass
	Offering apis.Offering
	// Labels are all that the node will carry.
	Labels map[string]string
}

// Instance is what a claim has in the cloud.
type Instance struct {
	Claim      string
	ProviderID string
	// Offering has no price.
	Offering apis.Offering
	ImageID  string
	Created  time.Time
	// Own is true if joiner made it. Only those are collected when their claim is gone.
	Own bool
	// Adopted is true if Launch found it there. Its class may have had other tags then.
	Adopted bool
	// Remnant is true if there is no VM, only something such as a network interface.
	Remnant bool
}

// NodeName is the name of a claim's VM and Node.
func NodeName(claim string) string { return "aks-" + claim }

// ErrNotFound means that the claim has no VM.
var ErrNotFound = errors.New("the VM does not exist")

// Class says what to do about an Error.
type Class int

// The classes. An error that is no *Error is Transient.
const (
	// Transient may pass: try the same again, not before RetryAfter.
	Transient Class = iota
	// Unavailable rules out offerings: apply Blocks, and try the next approved one.
	Unavailable
	// Refused will fail for every offering until someone acts, as with a missing role or a full subnet.
	Refused
	// Bootstrap means that the VM runs but will not join.
	Bootstrap
)

// Error is a failure of the cloud, classified once, at the boundary.
type Error struct {
	Class Class
	// Code is the cloud's own, and Message says what failed and what to do. Neither holds a secret.
	Code, Message, RequestID string
	Blocks                   []catalog.Block
	RetryAfter               time.Duration
	// OneClaim is true of a refusal that concerns the claim's name, and so no other claim.
	OneClaim bool
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }
