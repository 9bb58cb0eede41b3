// Package companion recognises a running Karpenter, and holds and releases it through its NodePools.
package companion

import (
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// Presence is what the cluster shows of another engine. Nothing passive proves absence.
type Presence struct {
	// Who is NAP or Karpenter, or empty; How says how joiner knows.
	Who, How string
	// Alive is true if it was seen to run, and false for traces that a stopped one leaves too.
	Alive bool
}

// leaseSlack allows for clocks that differ, on top of a Lease's own duration.
const leaseSlack = 15 * time.Second

// Held reports whether a Lease has been renewed lately.
func Held(lease *coordinationv1.Lease, now time.Time) bool {
	if lease == nil || lease.Spec.RenewTime == nil || lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "" ||
		lease.Spec.LeaseDurationSeconds == nil {
		return false
	}
	return now.Before(lease.Spec.RenewTime.Add(time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second + leaseSlack))
}

// Detect looks for NAP or Karpenter.
func Detect(snap *cluster.Snapshot, now time.Time) Presence {
	var found Presence
	for _, pool := range snap.Pools {
		if strings.HasPrefix(pool.Annotations["meta.helm.sh/release-name"], "aks-managed-karpenter") {
			found = Presence{Who: "NAP", How: "AKS installed NodePool " + pool.Name}
			break
		}
		if _, hashed := pool.Annotations["karpenter.sh/nodepool-hash"]; hashed && found.Who == "" {
			found = Presence{Who: "Karpenter", How: "it has marked NodePool " + pool.Name}
		}
	}
	for _, lease := range snap.Leases {
		if lease.Name == cluster.KarpenterLease && Held(lease, now) {
			who := "Karpenter"
			if found.Who == "NAP" {
				who = "NAP"
			}
			return Presence{Who: who, How: "it holds Lease " + lease.Namespace + "/" + lease.Name, Alive: true}
		}
	}
	if own := snap.Leases.In(apis.LeaseNamespace, apis.LeaseName); own != nil && own.Labels[apis.RoleLabel] == "lead" &&
		(found.Who != "NAP" || Held(own, now)) { // NAP may have been turned on since, and its Lease may be out of sight
		return Presence{} // the traces are joiner's own, or of an engine that it took over from
	}
	return found
}
