package catalog

import (
	"maps"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// Block is a back-off after a failed launch. An empty field matches everything.
type Block struct {
	InstanceType string `json:"instanceType,omitempty"`
	// QuotaFamily, with MinVCPUs, blocks a size and the larger ones of its family.
	QuotaFamily  string    `json:"quotaFamily,omitempty"`
	MinVCPUs     int       `json:"minVCPUs,omitempty"`
	Zone         string    `json:"zone,omitempty"`
	CapacityType string    `json:"capacityType,omitempty"`
	Reason       string    `json:"reason"`
	Until        time.Time `json:"until"`
}

// Blocked returns the back-off that rules out an offering at now, or nil.
func (c *Catalog) Blocked(s *Size, zone, capacityType string, now time.Time) *Block {
	for i := range c.Blocks {
		b := &c.Blocks[i]
		if now.Before(b.Until) && s.VCPUs >= b.MinVCPUs && (b.InstanceType == "" || b.InstanceType == s.Name) &&
			(b.QuotaFamily == "" || b.QuotaFamily == s.QuotaFamily) && (b.Zone == "" || b.Zone == zone) &&
			(b.CapacityType == "" || b.CapacityType == capacityType) {
			return b
		}
	}
	return nil
}

// Quota is one of the subscription's limits, in vCPUs.
type Quota = apis.Quota

// The keys of the two quotas that belong to no family.
const (
	RegionalQuota = "cores"
	SpotQuota     = "lowprioritycores"
)

// QuotaKey normalises a quota's name, whose case and spacing Azure varies.
func QuotaKey(name string) string { return strings.ToLower(strings.ReplaceAll(name, " ", "")) }

// QuotaKeys lists the quotas that a node draws on.
func (s *Size) QuotaKeys(capacityType string) []string {
	if capacityType == karpv1.CapacityTypeSpot {
		return []string{SpotQuota}
	}
	return []string{QuotaKey(s.QuotaFamily), RegionalQuota}
}

// QuotaLeft returns Quota with the launches added that Azure had not counted at QuotaAsOf.
// A quota that is not in the result is unknown, and limits nothing.
func (c *Catalog) QuotaLeft(snap *cluster.Snapshot) map[string]Quota {
	left := maps.Clone(c.Quota)
	if len(left) == 0 {
		return nil
	}
	for _, n := range snap.Nodes {
		if n.Claim == nil {
			continue
		}
		// Conditions keep whole seconds, so a launch in the second of the reading counts as after it.
		if launched := n.Condition(karpv1.ConditionTypeLaunched); n.Launched() &&
			(launched == nil || launched.LastTransitionTime.Time.Before(c.QuotaAsOf.Truncate(time.Second))) {
			continue
		}
		o := c.OfferingOf(n)
		if s := c.Size(o.InstanceType); s != nil {
			for _, key := range s.QuotaKeys(o.CapacityType) {
				if q, ok := left[key]; ok {
					q.Used += s.VCPUs
					left[key] = q
				}
			}
		}
	}
	return left
}
