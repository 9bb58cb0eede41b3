//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/view"
)

// quietSpell is several times what the engine needs to act on what it may.
const quietSpell = 3 * time.Second

// proposalIn waits for a proposal of a kind to be in a phase, and returns the newest.
func (l *Lab) proposalIn(kind apis.Kind, phase apis.Phase) (found apis.Proposal) {
	l.t.Helper()
	l.Eventually(fmt.Sprint("a ", kind, " is ", phase), func() error {
		var list apis.ProposalList
		l.Must(l.Client.List(l.t.Context(), &list))
		list.Items = slices.DeleteFunc(list.Items, func(p apis.Proposal) bool { return p.Spec.Kind != kind || p.Status.Phase != phase })
		if len(list.Items) == 0 {
			return fmt.Errorf("there is none")
		}
		found = slices.MaxFunc(list.Items, func(a, b apis.Proposal) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		return nil
	})
	return found
}

func (l *Lab) claimNames() (names []string) {
	var list karpv1.NodeClaimList
	l.Must(l.Client.List(l.t.Context(), &list))
	for _, c := range list.Items {
		if c.DeletionTimestamp == nil {
			names = append(names, c.Name)
		}
	}
	return names
}

// claimsStay fails if a claim comes or goes in the next few seconds.
func (l *Lab) claimsStay(why string) {
	l.t.Helper()
	before := l.claimNames()
	l.Consistently("no claim comes or goes "+why, quietSpell, func() error {
		if now := l.claimNames(); !slices.Equal(before, now) {
			return fmt.Errorf("%v became %v", before, now)
		}
		return nil
	})
}

// atRest waits until each claim has exactly one VM and no node is marked for removal.
func (l *Lab) atRest() {
	l.t.Helper()
	l.Eventually("the cluster is at rest", func() error {
		var nodes corev1.NodeList
		l.Must(l.Client.List(l.t.Context(), &nodes))
		for _, n := range nodes.Items {
			if slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "joiner.sh/") }) {
				return fmt.Errorf("%s has %v", n.Name, n.Spec.Taints)
			}
		}
		if claims, vms := l.claimNames(), l.VMs(); len(claims) != len(vms) {
			return fmt.Errorf("claims %v have VMs %v", claims, vms)
		}
		return nil
	})
}

func (l *Lab) contains(text string, parts ...string) {
	l.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			l.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (u User) decided() (decisions []string) {
	var events []view.Event
	u.lab.Must(json.Unmarshal([]byte(u.Joiner("history", "-o", "json")), &events))
	for _, e := range events {
		decisions = append(decisions, strings.Join(strings.Fields(fmt.Sprint(e.By, " ", e.Action, " ", e.Kind)), " "))
	}
	return decisions
}
