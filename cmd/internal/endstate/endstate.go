// Package endstate says what is wrong with a cluster that should be at rest. The soaks on the
// simulated and on the real control plane share it. It reads the API's objects and uses none of
// the engine's logic, so that a fault there cannot hide itself.
package endstate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
)

// The kinds of fault. Each error of Check wraps one.
var (
	ErrLeak       = errors.New("leak")
	ErrMark       = errors.New("taint or cordon")
	ErrPending    = errors.New("pending pod")
	ErrUnfinished = errors.New("unfinished work")
	ErrHistory    = errors.New("missing from history")
)

// UnfitLabel marks a pod that no node can hold, and that is right to stay pending.
const UnfitLabel = "soak.joiner.sh/unfit"

// Azure names what the cloud holds.
type Azure struct{ VMs, NICs []string }

type state struct {
	claims    karpv1.NodeClaimList
	nodes     corev1.NodeList
	pods      corev1.PodList
	proposals apis.ProposalList
	faults    []error
}

func (s *state) fault(kind error, format string, args ...any) {
	s.faults = append(s.faults, fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...)))
}

// Check returns all that is wrong, or nil. everClaimed names the NodeClaims that there have been.
func Check(ctx context.Context, c client.Reader, azure Azure, everClaimed []string) error {
	var s state
	if err := errors.Join(c.List(ctx, &s.claims), c.List(ctx, &s.nodes, client.HasLabels{karpv1.NodePoolLabelKey}),
		c.List(ctx, &s.pods), c.List(ctx, &s.proposals)); err != nil {
		return err
	}
	s.oneOfEach(azure)
	s.unmarked()
	s.allDone()
	s.recorded(everClaimed)
	return errors.Join(s.faults...)
}

func nodeOf(claim string) string { return "aks-" + claim }

func (s *state) oneOfEach(azure Azure) {
	var claimed, nodes []string
	for _, claim := range s.claims.Items {
		claimed = append(claimed, nodeOf(claim.Name))
	}
	for _, node := range s.nodes.Items {
		nodes = append(nodes, node.Name)
	}
	for what, names := range map[string][]string{"VM": azure.VMs, "NIC": azure.NICs, "Node": nodes} {
		for _, name := range names {
			if !slices.Contains(claimed, name) {
				s.fault(ErrLeak, "%s %s has no NodeClaim", what, name)
			}
		}
		for _, name := range claimed {
			if !slices.Contains(names, name) {
				s.fault(ErrLeak, "the NodeClaim of %s has no %s", name, what)
			}
		}
	}
}

func (s *state) unmarked() {
	for _, node := range s.nodes.Items {
		if node.Spec.Unschedulable {
			s.fault(ErrMark, "node %s is cordoned", node.Name)
		}
		for _, t := range node.Spec.Taints {
			if strings.HasPrefix(t.Key, "joiner.sh/") || strings.HasPrefix(t.Key, "karpenter.sh/") {
				s.fault(ErrMark, "node %s has the taint %s", node.Name, t.ToString())
			}
		}
	}
}

func (s *state) allDone() {
	for _, pod := range s.pods.Items {
		if pod.Status.Phase == corev1.PodPending && pod.Labels[UnfitLabel] == "" {
			s.fault(ErrPending, "%s/%s", pod.Namespace, pod.Name)
		}
	}
	for _, claim := range s.claims.Items {
		if claim.DeletionTimestamp != nil || !claim.StatusConditions().IsTrue(karpv1.ConditionTypeInitialized) {
			s.fault(ErrUnfinished, "NodeClaim %s is still coming or going", claim.Name)
		}
	}
	for _, p := range s.proposals.Items {
		if p.Status.Wave != nil {
			s.fault(ErrUnfinished, "proposal %s is at stage %s: %s", p.Name, p.Status.Wave.Stage, p.Status.Message)
		}
	}
}

// recorded checks that the history says why each node that is there came, and why each other went.
func (s *state) recorded(everClaimed []string) {
	var added, removed, present []string
	for _, p := range s.proposals.Items {
		added, removed = append(added, p.Status.Added...), append(removed, p.Status.Removed...)
	}
	for _, claim := range s.claims.Items {
		present = append(present, claim.Name)
		if claim.Labels[apis.ProposalLabel] != "" && !slices.Contains(added, claim.Name) {
			s.fault(ErrHistory, "no proposal says that it added %s", claim.Name)
		}
	}
	for _, claim := range everClaimed {
		if !slices.Contains(present, claim) && !slices.Contains(removed, claim) && !slices.Contains(removed, nodeOf(claim)) {
			s.fault(ErrHistory, "nothing says why %s went", claim)
		}
	}
}
