package gate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/view"
)

// Desk stores what one operator says, signed with their name. It carries nothing out.
type Desk struct {
	Client client.Client
	// User is the name that the API server knows the operator by.
	User string
}

// contended is patient enough for several operators and the engine writing at once.
var contended = wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5}

var prefixes = map[apis.Kind]string{apis.ScaleUp: "up", apis.Consolidation: "cons", apis.Replacement: "swap", apis.Migration: "move"}

// NewID returns a short name for a new proposal, such as up-x7k2p.
func NewID(kind apis.Kind) string {
	prefix, ok := prefixes[kind]
	if !ok {
		prefix = string(kind)
	}
	return prefix + "-" + rand.String(5)
}

// Sign returns a decision in the operator's name.
func (d Desk) Sign(verdict apis.Verdict, reason string, surgeFirst bool) *apis.Decision {
	return &apis.Decision{Verdict: verdict, By: d.User, At: metav1.Now(), Reason: reason, SurgeFirst: surgeFirst}
}

// Decide answers a proposal as it was shown. If the plan has moved on since, an approval puts
// the shown plan back, so that the object holds exactly what was approved.
func (d Desk) Decide(ctx context.Context, shown *view.Proposal, decision *apis.Decision) error {
	if err := d.notePauses(ctx, decision); err != nil {
		return err
	}
	return d.editProposal(ctx, shown.ID, func(p *apis.Proposal) error {
		if decision.Verdict != apis.Reject {
			if p.Status.Phase == apis.Running && decision.Verdict == apis.Approve {
				return fmt.Errorf("proposal %s is already running", p.Name)
			}
			if err := rejected(p); err != nil {
				return err
			}
			if p.Spec.Revision != shown.Revision {
				if p.Status.Started != nil {
					return fmt.Errorf("proposal %s has changed and started since it was shown; look at it again", p.Name)
				}
				p.Spec.Change, p.Spec.Pin, p.Spec.Pools = shown.Change, shown.Pin, shown.Pools
				p.Spec.Revision++
			}
		} else if p.Spec.Kind == apis.Eviction {
			return errors.New("a spot eviction cannot be rejected: Azure takes the VM regardless")
		}
		decision.Revision = p.Spec.Revision
		p.Spec.SetDecision(decision)
		return nil
	})
}

func rejected(p *apis.Proposal) error {
	if standing := Standing(p); standing != nil && standing.Verdict == apis.Reject {
		return fmt.Errorf("proposal %s was rejected by %s", p.Name, standing.By)
	}
	return nil
}

// notePauses names the pauses that a force goes past. Comparing times would rest on two operators' clocks.
func (d Desk) notePauses(ctx context.Context, decision *apis.Decision) error {
	if decision.Verdict != apis.Force {
		return nil
	}
	var all apis.SupervisionList
	err := d.Client.List(ctx, &all)
	for _, s := range all.Items {
		decision.Passes = s.Spec.Pauses
	}
	return err
}

// Choose pins what a proposal may launch, and takes back any approval of its present plan.
func (d Desk) Choose(ctx context.Context, id string, pin apis.Pin) error {
	return d.editProposal(ctx, id, func(p *apis.Proposal) error {
		if p.Status.Started != nil {
			return fmt.Errorf("proposal %s has already started", id)
		}
		if err := rejected(p); err != nil {
			return err
		}
		p.Spec.SetDecision(nil)
		p.Spec.Pin = PinOrNil(pin)
		return nil
	})
}

// PinOrNil returns nil for a pin that narrows nothing.
func PinOrNil(pin apis.Pin) *apis.Pin {
	if pin == (apis.Pin{}) {
		return nil
	}
	return &pin
}

// Submit stores a new proposal that is already decided, and returns its ID.
func (d Desk) Submit(ctx context.Context, spec apis.ProposalSpec) (string, error) {
	if err := d.notePauses(ctx, spec.Decision); err != nil {
		return "", err
	}
	spec.Revision, spec.Decision.Revision = 1, 1
	p := &apis.Proposal{ObjectMeta: metav1.ObjectMeta{Name: NewID(spec.Kind)}, Spec: spec}
	return p.Name, d.Client.Create(ctx, p)
}

func (d Desk) editProposal(ctx context.Context, id string, change func(*apis.Proposal) error) error {
	return retry.RetryOnConflict(contended, func() error {
		p := &apis.Proposal{}
		if err := d.Client.Get(ctx, client.ObjectKey{Name: id}, p); err != nil {
			return err
		}
		if p.Status.Phase.Finished() {
			return fmt.Errorf("proposal %s is over (%s): %s", id, strings.ToLower(string(p.Status.Phase)), p.Status.Message)
		}
		next := p.DeepCopy()
		if err := change(next); err != nil {
			return err
		}
		_, err := cluster.Edit(ctx, d.Client, p, func(p *apis.Proposal) { p.Spec = next.Spec })
		return err
	})
}

// logLength bounds the Supervision's log, and with it the cost of its admission policy.
const logLength = 100

// Supervise applies an intent that changes the Supervision, logs it, and returns what it did.
func (d Desk) Supervise(ctx context.Context, intent view.Intent) (action string, err error) {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(contended, raced, func() error {
		s := &apis.Supervision{ObjectMeta: metav1.ObjectMeta{Name: apis.SupervisionName}}
		err := d.Client.Get(ctx, client.ObjectKeyFromObject(s), s)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		spec, entry := s.Spec.DeepCopy(), apis.LogEntry{At: metav1.Now(), By: d.User}
		spec.Pauses = Policy{SupervisionSpec: spec, Now: entry.At.Time}.ActivePauses()
		if err := amend(spec, intent, &entry); err != nil {
			return err
		}
		action = entry.Action
		spec.Log = append(spec.Log[max(0, len(spec.Log)+1-logLength):], entry)
		if err != nil {
			s.Spec = *spec
			return d.Client.Create(ctx, s)
		}
		_, err = cluster.Edit(ctx, d.Client, s, func(s *apis.Supervision) { s.Spec = *spec })
		return err
	})
	return action, err
}
