//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/engine/apis"
)

// karpenterLab is a lab in which the real Karpenter launches the nodes.
type karpenterLab struct {
	*Lab
	admin, joiner User
}

func startKarpenter(t *testing.T, options rig.Options) karpenterLab {
	options.NoPools, options.NoEmulator = true, true
	lab := Start(t, options)
	_, err := lab.StartKarpenter(t.Context(), controlplane.KarpenterOptions{BootTime: time.Second, Flags: []string{"--batch-idle-duration=300ms"}})
	lab.Must(err)
	return karpenterLab{Lab: lab}.within(t)
}

// within is the same lab for a subtest.
func (k karpenterLab) within(t *testing.T) karpenterLab {
	lab := &Lab{Rig: k.Rig, t: t}
	return karpenterLab{lab, lab.As(controlplane.Admin), lab.As("joiner")}
}

// addTeam adds a pool, and a Deployment of the same name that only it can run.
func (k karpenterLab) addTeam(name, cpu string, replicas int32, consolidateAfter string) {
	pool, d := controlplane.KarpenterPool(name), sample.Workload(corev1.NamespaceDefault, name, cpu, "1Gi")
	pool.Spec.Template.Labels, d.Spec.Template.Spec.NodeSelector, d.Spec.Replicas = map[string]string{"team": name}, map[string]string{"team": name}, &replicas
	pool.Spec.Disruption.ConsolidateAfter, pool.Spec.Disruption.Budgets = karpv1.MustParseNillableDuration(consolidateAfter), nil
	if replicas > 1 {
		pool.Spec.Limits = karpv1.Limits{corev1.ResourceCPU: resource.MustParse("1k")}
	}
	k.Must(k.Ensure(k.t.Context(), pool, d))
}

func (k karpenterLab) scale(name string, replicas int) {
	k.admin.Kubectl("scale", "deployment", name, "--replicas", fmt.Sprint(replicas))
}

// drift edits a pool's template, which drifts all its nodes.
func (k karpenterLab) drift(pool, edition string) {
	k.admin.Kubectl("patch", "nodepool", pool, "--type=merge", "--patch", `{"spec":{"template":{"metadata":{"labels":{"edition":"`+edition+`"}}}}}`)
}

// specs is what pools' owners have written, byte for byte, and any hold beside it.
func (k karpenterLab) specs() string {
	return k.admin.Kubectl("get", "nodepools", `--output=jsonpath={range .items[*]}{.spec}{.metadata.annotations.joiner\.sh/hold}{"\n"}{end}`)
}

func (k karpenterLab) expectSpecs(want string) {
	k.t.Helper()
	if got := k.specs(); got != want {
		k.t.Fatalf("the pools are\n%s\nand not\n%s", got, want)
	}
}

func (k karpenterLab) claimsOf(pool string) []karpv1.NodeClaim {
	var claims karpv1.NodeClaimList
	k.Must(k.Client.List(k.t.Context(), &claims, client.MatchingLabels{karpv1.NodePoolLabelKey: pool}))
	return claims.Items
}

func (k karpenterLab) fleet(pools ...string) (names []string) {
	for _, pool := range pools {
		for _, claim := range k.claimsOf(pool) {
			if claim.DeletionTimestamp == nil {
				names = append(names, claim.Name)
			}
		}
	}
	return names
}

// unchanged returns a check that the pools have the claims that they have now.
func (k karpenterLab) unchanged(pools ...string) func() error {
	was := k.fleet(pools...)
	return func() error {
		if now := k.fleet(pools...); !slices.Equal(now, was) {
			return fmt.Errorf("the claims were %v and are %v", was, now)
		}
		return nil
	}
}

func (k karpenterLab) gone(pool, claim string) func() error {
	return func() error {
		if slices.ContainsFunc(k.claimsOf(pool), func(c karpv1.NodeClaim) bool { return c.Name == claim }) {
			return fmt.Errorf("%s is there", claim)
		}
		return nil
	}
}

// refrains waits for Karpenter's own word that it wanted to act on an object and could not.
func (k karpenterLab) refrains(object, why string) {
	k.t.Helper()
	k.Eventually("Karpenter says "+why+" of "+object, func() error {
		var events corev1.EventList
		k.Must(k.Client.List(k.t.Context(), &events, client.MatchingFields{"source": "karpenter"}))
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return strings.HasPrefix(e.InvolvedObject.Name, object) && strings.Contains(e.Message, why)
		}) {
			return fmt.Errorf("none of %d events does", len(events.Items))
		}
		return nil
	})
}

func (k karpenterLab) openProposal(kind apis.Kind, ready func(*apis.Proposal) bool) (found apis.Proposal) {
	k.t.Helper()
	k.Eventually("there is a proposal of kind "+string(kind), func() error {
		var list apis.ProposalList
		k.Must(k.Client.List(k.t.Context(), &list))
		for _, found = range list.Items {
			if found.Spec.Kind == kind && ready(&found) {
				return nil
			}
		}
		return fmt.Errorf("none of %d is", len(list.Items))
	})
	return found
}

// unmarked returns a check that no node has a mark of joiner's, and that exactly these are cordoned.
func unmarked(l *Lab, cordoned ...string) func() error {
	return func() error {
		var nodes corev1.NodeList
		l.Must(l.Client.List(l.t.Context(), &nodes))
		for _, n := range nodes.Items {
			// Karpenter's kwok provider can leave the Node of a claim that was deleted as it launched. No pod can enter it.
			if slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == karpv1.UnregisteredTaintKey }) {
				continue
			}
			if n.Spec.Unschedulable != slices.Contains(cordoned, n.Name) || n.Annotations[karpv1.DoNotDisruptAnnotationKey] != "" ||
				slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "joiner.sh/") }) {
				return fmt.Errorf("node %s has %+v and do-not-disrupt=%s", n.Name, n.Spec, n.Annotations[karpv1.DoNotDisruptAnnotationKey])
			}
		}
		return nil
	}
}

func (k karpenterLab) expectSaid(output string, parts ...string) {
	k.t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			k.t.Errorf("%q is not in:\n%s", part, output)
		}
	}
}

// The steps share one Karpenter, and each goes on from where the last left the cluster.
func TestCompanionOfTheRealKarpenter(t *testing.T) {
	t.Parallel()
	k := startKarpenter(t, rig.Options{NoOwnCRDs: true, Options: controlplane.Options{Audit: true}})
	k.addTeam("web", "1", 1, "Never")
	k.addTeam("batch", "1", 6, "0s")
	k.addTeam("idle", "1", 1, "0s")
	k.Eventually("web runs", k.Running("web", 1))
	k.Eventually("batch runs", k.Running("batch", 6))
	k.Eventually("idle runs", k.Running("idle", 1))
	for _, step := range []struct {
		name string
		run  func(karpenterLab)
	}{
		{"looking writes nothing, and --lead is refused", karpenterLab.looks},
		{"each pause holds and each resume restores", karpenterLab.pauses},
		{"ask mode waits for approval, and survives a crash", karpenterLab.asks},
		{"each force works, and a killed replacement is finished", karpenterLab.forces},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(k.within(t)) }) {
			return
		}
	}
}

func (k karpenterLab) looks() {
	claim := k.claimsOf("batch")[0]
	k.expectSaid(k.joiner.Joiner("status"), "Karpenter: it holds Lease kube-system/karpenter-leader-election", "3 nodes")
	k.expectSaid(k.joiner.Joiner("why", "nodeclaim/"+claim.Name), "Why "+claim.Labels[corev1.LabelInstanceTypeStable], "the best new nodes for its pods would cost")
	k.expectSaid(k.joiner.Joiner("replace", claim.Name, "--dry-run"), "nothing was written")
	k.expectSaid(k.joiner.Joiner("why", "node/"+k.claimsOf("web")[0].Status.NodeName), "consolidateAfter")
	edited := filepath.Join(k.t.TempDir(), "pool.yaml")
	pool := strings.Replace(k.admin.Kubectl("get", "nodepool", "batch", "-o", "yaml"), "expireAfter: Never", "expireAfter: 48h", 1)
	k.Must(os.WriteFile(edited, []byte(pool), 0o600))
	k.expectSaid(k.joiner.Joiner("plan", "--live", "-f", edited, "-o", "json"), `"reason": "Drifted"`, claim.Status.NodeName)
	for _, args := range [][]string{{"--lead"}, {"run", "--lead"}} {
		result := k.joiner.TryJoiner(args...)
		if k.expectSaid(result.Stderr, "cannot lead while Karpenter runs"); result.Code != 1 {
			k.t.Errorf("%v exited with %d", args, result.Code)
		}
	}
	requests, err := k.AuditLog("joiner")
	if k.Must(err); len(requests) == 0 {
		k.t.Error("the audit log has no request of joiner's")
	}
	for _, r := range requests {
		if !slices.Contains([]string{"get", "list", "watch"}, r.Verb) {
			k.t.Errorf("looking sent %+v", r.Request)
		}
	}
}

func (k karpenterLab) pauses() {
	k.joiner.Joiner("install")
	before := k.specs()
	k.joiner.Joiner("pause", "scale-up")
	k.joiner.Joiner("pause", "drift", "--for", "30m")
	k.joiner.Joiner("pause", "consolidation")
	still, disrupted := k.unchanged("web", "batch", "idle"), k.unchanged("batch", "idle")
	drifted, empty := k.fleet("web")[0], k.fleet("idle")[0]
	k.scale("web", 2)
	k.scale("batch", 1)
	k.scale("idle", 0)
	k.drift("web", "1")
	k.refrains("web-", "limits")
	k.Must(still())
	k.expectSaid(k.joiner.Joiner("status"), "1 pending", "HOLD: scale-up")
	pending := k.admin.Kubectl("get", "pods", "-o", "name", "--selector", "app=web", "--field-selector", "status.phase=Pending")
	k.expectSaid(k.joiner.Joiner("why", strings.TrimSpace(pending)), "scale-up is paused by joiner")

	k.joiner.Joiner("resume", "scale-up")
	k.Eventually("web grows", k.Running("web", 2))
	k.refrains("web", "reason Drifted due to blocking budget")
	k.refrains("batch", "reason Underutilized due to blocking budget")
	k.refrains("idle", "reason Empty due to blocking budget")
	if k.Must(disrupted()); !slices.Contains(k.fleet("web"), drifted) {
		k.t.Fatal("the drifted node went during the pause")
	}

	k.joiner.Joiner("resume", "drift")
	k.joiner.Joiner("resume", "consolidation")
	k.expectSpecs(strings.Replace(before, `{"team":"web"}`, `{"edition":"1","team":"web"}`, 1))
	k.Eventually("the empty node goes", k.gone("idle", empty))
	k.Eventually("the drifted node goes", k.gone("web", drifted))
}

func (k karpenterLab) asks() {
	before, waiting := k.specs(), func(p *apis.Proposal) bool { return p.Status.Phase == apis.Waiting && p.Spec.Pools[0] == "web" }
	run := k.joiner.StartEngine("--lease-duration=2s")
	k.joiner.Joiner("mode", "supervised")
	k.Eventually("every pool is held", func() error {
		if held := strings.Count(k.specs(), `"scaleUp":true`); held != 3 {
			return fmt.Errorf("%d are", held)
		}
		return nil
	})
	still := k.unchanged("web")
	k.scale("web", 6)
	up := k.openProposal(apis.ScaleUp, waiting)
	k.Consistently("nothing is launched unasked", 3*time.Second, still)
	k.expectSaid(k.joiner.Joiner("plan", "--live", "-o", "json"), `"nodePool": "web"`, `"unschedulable": []`)
	k.joiner.Joiner("approve", up.Name, "--wait")
	k.Eventually("web runs", k.Running("web", 6))
	k.expectUndrifted("web")

	still = k.unchanged("web")
	k.drift("web", "2")
	k.Eventually("Karpenter sees every claim drift, joiner's too", func() error {
		if slices.ContainsFunc(k.claimsOf("web"), func(c karpv1.NodeClaim) bool { return !c.StatusConditions().IsTrue(karpv1.ConditionTypeDrifted) }) {
			return fmt.Errorf("one of %v has not", k.fleet("web"))
		}
		return nil
	})
	old := k.fleet("web")
	drift := k.openProposal(apis.Drift, func(p *apis.Proposal) bool { return waiting(p) && len(p.Spec.Change.Remove) == len(old) })
	k.Consistently("nothing is disrupted unasked", 11*time.Second, still) // Karpenter looks every 10 s
	k.joiner.Joiner("approve", drift.Name, "--wait")
	for _, claim := range old {
		k.Must(k.gone("web", claim)())
	}
	k.Eventually("web runs", k.Running("web", 6))
	k.expectUndrifted("web")

	run.Kill()
	k.expectSaid(k.joiner.Joiner("status"), "HOLD: scale-up, empty, consolidation, drift held in pool web")
	k.joiner.Joiner("resume")
	k.expectSpecs(strings.Replace(before, `"edition":"1"`, `"edition":"2"`, 1))
	k.joiner.Joiner("mode", "auto")
}

func (k karpenterLab) expectUndrifted(pool string) {
	k.t.Helper()
	for _, claim := range k.claimsOf(pool) {
		if claim.StatusConditions().IsTrue(karpv1.ConditionTypeDrifted) || claim.Labels["karpenter.kwok.sh/kwoknodeclass"] != "default" {
			k.t.Errorf("claim %s has labels %v and conditions %v", claim.Name, claim.Labels, claim.Status.Conditions)
		}
	}
}

// forces runs under a pause of everything, so that whatever happens is joiner's doing.
func (k karpenterLab) forces() {
	before := k.specs()
	k.joiner.Joiner("pause")
	old := k.fleet("web")
	k.joiner.Joiner("scale-up", "--pool", "web", "--size", "Standard_D16as_v5")
	added := slices.DeleteFunc(k.claimsOf("web"), func(c karpv1.NodeClaim) bool { return slices.Contains(old, c.Name) })
	if len(added) != 1 || added[0].Labels[corev1.LabelInstanceTypeStable] != "Standard_D16as_v5" || added[0].Status.NodeName == "" {
		k.t.Fatalf("the scale-up added %v", added)
	}
	k.joiner.Joiner(append([]string{"consolidate"}, old...)...)
	if now := k.fleet("web"); !slices.Equal(now, []string{added[0].Name}) {
		k.t.Fatalf("after the consolidation the claims are %v", now)
	}
	k.Eventually("web runs", k.Running("web", 6))

	run := k.joiner.StartEngine("--lease-duration=2s")
	k.Eventually("joiner holds the Lease", func() error {
		if !strings.Contains(run.Log(), "holding the Lease") {
			return errors.New("its log does not say so")
		}
		return nil
	})
	var forced struct{ ID string }
	k.Must(json.Unmarshal([]byte(k.joiner.Joiner("replace", added[0].Name, "-o", "json")), &forced))
	for _, stage := range []apis.Stage{apis.Joining, apis.Draining} {
		p := k.openProposal(apis.Replacement, func(p *apis.Proposal) bool {
			return p.Status.Phase.Finished() || p.Status.Wave != nil && (p.Status.Wave.Stage == stage || p.Status.Wave.Stage == apis.Draining)
		})
		run.Kill()
		k.t.Logf("killed while %s was at: %s", forced.ID, p.Status.Message)
		if stage == apis.Joining {
			run = k.joiner.StartEngine("--lease-duration=2s")
		}
	}
	k.joiner.Joiner("resume")
	k.expectSpecs(before)
	k.Must(k.gone("web", added[0].Name)())
	k.Must(unmarked(k.Lab)())
	k.expectSaid(k.joiner.Joiner("proposals", forced.ID), "done")
	k.Eventually("web runs", k.Running("web", 6))
	for _, claim := range k.claimsOf("web") {
		if claim.Labels[apis.ProposalLabel] != forced.ID || k.admin.Kubectl("get", "pods", "-o", "name", "--field-selector", "spec.nodeName="+claim.Status.NodeName) == "" {
			k.t.Errorf("claim %s is stray", claim.Name)
		}
	}
	k.expectUndrifted("web")
}
