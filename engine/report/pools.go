package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/view"
)

func pools(in Input, rows []*view.Node) []view.Pool {
	list := []view.Pool{}
	for _, pool := range companion.Unheld(in.Snapshot).Pools {
		p := view.Pool{Name: pool.Name, Labels: pool.Labels, Problem: in.Survey.PoolProblems[pool.Name], Modes: map[view.Kind]string{}, Policy: policyOf(pool)}
		if ref := pool.Spec.Template.Spec.NodeClassRef; ref != nil {
			p.Class = ref.Name
		}
		if pool.Spec.Weight != nil {
			p.Weight = int(*pool.Spec.Weight)
		}
		var used cluster.Resources
		for i, n := range in.Snapshot.Nodes {
			if n.Pool == pool.Name && !n.Deleting {
				p.Nodes, p.CostPerHour, used = p.Nodes+1, p.CostPerHour+rows[i].PricePerHour, used.Add(n.Capacity)
			}
		}
		p.CostPerHour, p.Usage = p.CostPerHour.Round(), usage(pool.Spec.Limits, used, p.Nodes)
		for _, kind := range apis.Kinds {
			if p.Modes[kind] = string(in.Policy.Mode(kind, pool.Name)); len(in.Policy.PausesOf(kind, pool.Name)) > 0 {
				p.Modes[kind] = "paused"
			}
			if in.Policy.Companion && (kind == apis.Expiry || kind == apis.Repair) {
				p.Modes[kind] = string(apis.Auto) // Karpenter's cannot be held
			}
		}
		for _, a := range in.Survey.Budgets {
			if a.Pool == pool.Name {
				p.Budgets = append(p.Budgets, a)
			}
		}
		list = append(list, p)
	}
	return list
}

func policyOf(pool *karpv1.NodePool) string {
	d := pool.Spec.Disruption
	switch {
	case pool.Spec.Replicas != nil:
		return fmt.Sprintf("static, %d replicas", *pool.Spec.Replicas)
	case d.ConsolidateAfter.Duration == nil:
		return "never consolidates"
	}
	return fmt.Sprintf("%s after %s", cmp.Or(d.ConsolidationPolicy, karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized), *d.ConsolidateAfter.Duration)
}

func usage(limits karpv1.Limits, used cluster.Resources, nodes int) (list []view.Usage) {
	names := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		amount, allowed := used.Get(name), cluster.ResourcesOf(corev1.ResourceList(limits)).Get(name)
		if name == "nodes" {
			amount = int64(nodes)
		}
		u := view.Usage{Resource: string(name), Used: strconv.FormatInt(amount, 10)}
		switch name {
		case corev1.ResourceCPU:
			u.Used = resource.NewMilliQuantity(amount, resource.DecimalSI).String()
		case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
			u.Used = fmt.Sprintf("%.0fGi", float64(amount)/(1<<30))
		}
		if limit, ok := limits[name]; ok {
			u.Limit, u.Percent = limit.String(), cluster.Percent(amount, allowed)
		}
		list = append(list, u)
	}
	return list
}

// sizeCache keeps the catalogue's rows until the catalogue, its quota in use or its back-offs change.
type sizeCache struct {
	cat    *catalog.Catalog
	quotas []view.Quota
	blocks int
	rows   []view.Size
}

func (c *sizeCache) get(in Input) ([]view.Size, []view.Quota) {
	left := in.Catalog.QuotaLeft(in.Snapshot)
	quotas := []view.Quota{}
	for _, key := range slices.Sorted(maps.Keys(left)) {
		if q := left[key]; q.Used > 0 {
			quotas = append(quotas, q)
		}
	}
	blocks := activeBlocks(in)
	if c.cat == in.Catalog && c.blocks == len(blocks) && slices.Equal(c.quotas, quotas) {
		return c.rows, c.quotas
	}
	c.cat, c.quotas, c.blocks, c.rows = in.Catalog, quotas, len(blocks), nil
	for _, s := range in.Catalog.Sizes {
		row := view.Size{Name: s.Name, VCPUs: s.VCPUs, MemoryGiB: s.MemoryGiB, GPUs: s.GPUs, Arch: s.Arch, Zones: s.Zones, OnDemand: s.OnDemand, Spot: s.Spot}
		if q, ok := left[catalog.QuotaKey(s.QuotaFamily)]; ok {
			row.Quota = &q
		}
		for _, b := range blocks {
			only := catalog.Catalog{Blocks: []catalog.Block{b}}
			if only.Blocked(s, b.Zone, b.CapacityType, in.Policy.Now) != nil {
				row.Blocks = append(row.Blocks, b)
			}
		}
		c.rows = append(c.rows, row)
	}
	return c.rows, c.quotas
}

func activeBlocks(in Input) []catalog.Block {
	return slices.DeleteFunc(slices.Clone(in.Catalog.Blocks), func(b catalog.Block) bool { return !in.Policy.Now.Before(b.Until) })
}
