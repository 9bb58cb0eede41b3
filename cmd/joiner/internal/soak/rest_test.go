package soak

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/cmd/internal/endstate"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/view"
)

var (
	errRestless = errors.New("no rest")
	errReplicas = errors.New("extra replica")
)

// A cluster is at rest after quietFor without a write, and has patience to get there.
// The longest back-offs in the engine are an hour.
const quietFor, patience = 70 * time.Minute, 10 * time.Hour

// rest lets the faults end and the operator clear the way, waits for quiet, and judges what is left.
func (w *world) rest() error {
	if w.audit.verdict() == nil {
		w.faults.Wait()
		w.say("the faults have ended")
	}
	for deadline := time.Now().Add(patience); w.audit.verdict() == nil; {
		w.clearTheWay()
		w.pass(10 * time.Minute)
		if at, what := w.audit.lastWrite(); time.Since(at) >= quietFor {
			return w.endState()
		} else if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("%w: %v after the last fault, there was still a %s", errRestless, patience, what), w.endState())
		}
	}
	return nil
}

// clearTheWay changes only what holds the engine back, since any change would also wake one that has overslept.
func (w *world) clearTheWay() {
	e := w.console()
	if e == nil {
		return
	}
	if settings := e.Settings(); len(settings.Pauses) > 0 {
		w.submit(view.Resume{Reason: w.reason()}, "resume")
	} else if settings.CeilingPerHour > 0 {
		w.submit(view.Configure{CeilingPerHour: new(apis.Price(0))}, "no ceiling")
	}
	for _, p := range e.View().Proposals {
		if p.Status.Phase == apis.Waiting {
			w.approve(p, false)
		}
	}
	for _, name := range pools {
		pool := nodePool(name)
		w.must(w.api.Get(w.t.Context(), client.ObjectKeyFromObject(pool), pool))
		const largestSize = 8
		if limit := pool.Spec.Limits[corev1.ResourceCPU]; pool.Status.Resources.Cpu().Value()+largestSize > limit.Value() {
			w.say("raise the limit of pool %s", name)
			w.patch(pool, `{"spec":{"limits":{"cpu":%d}}}`, 2*limit.Value())
		}
	}
}

func (w *world) endState() error {
	var azure endstate.Azure
	for _, vm := range w.Azure.VMs() {
		azure.VMs = append(azure.VMs, vm.Name)
	}
	for _, nic := range w.Azure.NICs() {
		azure.NICs = append(azure.NICs, nic.Name)
	}
	w.audit.judgeCreates(w.Azure.Calls(emulator.CreateVM))
	claims, reasons := w.audit.records()
	faults := []error{endstate.Check(w.t.Context(), w.api, azure, claims)}
	var proposals apis.ProposalList
	supervision := &apis.Supervision{}
	w.must(errors.Join(w.api.List(w.t.Context(), &proposals), w.api.Get(w.t.Context(), client.ObjectKey{Name: apis.SupervisionName}, supervision)))
	var stored []*apis.Proposal
	for i := range proposals.Items {
		stored = append(stored, &proposals.Items[i])
	}
	history := gate.History(stored, supervision.Spec.Log) // what `joiner history` prints
	for _, reason := range reasons {
		if !slices.ContainsFunc(history, func(e view.Event) bool { return e.Why == reason && e.By != "" }) {
			faults = append(faults, fmt.Errorf("%w: the operator's %s", endstate.ErrHistory, reason))
		}
	}
	for name, want := range w.replicas {
		d := deployment(name)
		if w.must(w.api.Get(w.t.Context(), client.ObjectKeyFromObject(d), d)); *d.Spec.Replicas != want {
			faults = append(faults, fmt.Errorf("%w: %s has %d, and its owner asked for %d", errReplicas, name, *d.Spec.Replicas, want))
		}
	}
	return errors.Join(faults...)
}
