package tui

import (
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-aks/joiner/engine/view"
)

const gi = 1 << 30

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }

func shape(namespace, owner string, milliCPU, memory int64) *view.Shape {
	s := &view.Shape{Namespace: namespace, Labels: map[string]string{"app": owner}, Requests: view.Resources{MilliCPU: milliCPU, Memory: memory, Pods: 1}}
	s.Owner.Kind, s.Owner.Name = "Deployment", owner
	return s
}

func pod(s *view.Shape, n int, node string) *view.Pod {
	name := fmt.Sprintf("%s-7d9c6b5f4-%05x", s.Owner.Name, n*7919%0xfffff)
	return &view.Pod{Shape: s, Name: name, UID: types.UID(fmt.Sprint(name, "/", n)), Node: node, Ready: node != "", Created: ago(time.Duration(n%600+1) * time.Minute)}
}

func node(claim, size string, cpus int64, price view.Price, pods ...*view.Shape) *view.Node {
	n := &view.Node{Name: "aks-" + claim, Claim: claim, Pool: "default", Status: view.Ready, Created: ago(26 * time.Hour),
		Offering:    view.Offering{InstanceType: size, Zone: "westus2-1", CapacityType: "on-demand", PricePerHour: price},
		Allocatable: view.Resources{MilliCPU: cpus*1000 - 140, Memory: cpus * 3 * gi, Pods: 110}, Labels: map[string]string{"claim": claim}}
	n.Stages = []view.Stage{{Name: "Launched", At: n.Created.Add(9 * time.Second)}, {Name: "Registered", At: n.Created.Add(52 * time.Second)}, {Name: "Initialized", At: n.Created.Add(61 * time.Second)}}
	for i, s := range pods {
		n.Pods, n.Requested = append(n.Pods, pod(s, int(claim[len(claim)-1])*10+i, n.Name)), n.Requested.Add(s.Requests)
	}
	return n
}

func candidate(size string, cpus int, memory float64, price view.Price, lost string) view.Candidate {
	return view.Candidate{Offering: view.Offering{InstanceType: size, Zone: "westus2-1", CapacityType: "on-demand", PricePerHour: price},
		VCPUs: cpus, MemoryGiB: memory, CPUPercent: 640 / cpus, MemoryPercent: int(1100 / memory), Lost: lost}
}

var ranked = []view.Candidate{
	candidate("Standard_D8als_v6", 8, 16, 0.322, ""),
	candidate("Standard_D8ls_v5", 8, 16, 0.34, "costs $0.018/h more"),
	candidate("Standard_D8as_v5", 8, 32, 0.344, "costs $0.022/h more"),
	candidate("Standard_D16als_v6", 16, 32, 0.643, "needs 16 vCPUs; its family has 12 left"),
}

func scaleUp(id string) *view.Proposal {
	p := &view.Proposal{ID: id, Kind: view.ScaleUp, Pools: []string{"default"}, Revision: 2, Created: ago(12 * time.Second),
		Change: view.Change{Summary: "launch 1 × Standard_D8als_v6 for 6 pods", Why: "6 pods of default/inflate fit on no node",
			Pods: 6, PricePerHour: 0.322, CeilingPerHour: 0.344, Moves: []view.Move{{Workload: "default/inflate", Count: 6}},
			Launch: []view.Launch{{Pool: "default", Offering: ranked[0].Offering, Count: 1, Pods: 6, CPUPercent: 80, MemoryPercent: 68, Ranked: ranked,
				Funnel: []view.FunnelStep{{Detail: "in the catalogue", Left: 412}, {Detail: "allowed by pool default", Left: 96}, {Detail: "large enough", Left: 61}}}}}}
	p.Status.Phase = view.Waiting
	return p
}

// busyCluster has something of everything. Call it inside a synctest bubble for fixed times.
func busyCluster() *view.View {
	web, cart, db := shape("shop", "web", 500, gi), shape("shop", "cart", 250, gi/2), shape("data", "postgres", 2000, 8*gi)
	inflate, huge := shape("default", "inflate", 1000, 3*gi/2), shape("ml", "train", 400_000, 64*gi)
	nodes := []*view.Node{
		node("default-b9q4z", "Standard_D8s_v5", 8, 0.384, web, cart),
		node("default-m3n8c", "Standard_D4s_v5", 4, 0.192, db, web, web),
		node("default-p5t1w", "Standard_D4s_v5", 4, 0.038, web, web, cart),
		node("default-r8d2k", "Standard_D4s_v5", 4, 0.192, cart),
		node("system-vmss0", "Standard_D4ds_v5", 4, 0.226, cart, web),
		node("default-x7k2p", "Standard_D4als_v6", 4, 0.161),
	}
	nodes[0].Why, nodes[0].Proposal = "waits for approval to be consolidated", "c-41ab7"
	nodes[1].Why, nodes[1].Expires = "PodDisruptionBudget data/postgres allows no disruption", time.Now().Add(50*time.Hour)
	nodes[2].CapacityType, nodes[2].Zone = "spot", "westus2-2"
	nodes[3].Status, nodes[3].Drift, nodes[3].Fault, nodes[3].Why = view.Draining, "image 202610.03.0 → 202611.07.0", true, "pod shop/cart is held by PodDisruptionBudget shop/cart"
	nodes[4].Claim, nodes[4].Pool, nodes[4].Owner, nodes[4].Stages = "", "", "system", nil
	nodes[5].Name, nodes[5].Status, nodes[5].Created, nodes[5].Proposal = nodes[5].Claim, view.Booting, ago(30*time.Second), "d-90e3f"
	nodes[5].Stages = []view.Stage{{Name: "Launched", At: ago(22 * time.Second)}}

	shrink := &view.Proposal{ID: "c-41ab7", Kind: view.Consolidation, Pools: []string{"default"}, Revision: 1, Created: ago(4 * time.Minute),
		Change: view.Change{Summary: "replace 1 node with 1 × Standard_D2als_v6", Why: "its pods fit on a cheaper node", Pods: 2,
			PricePerHour: 0.08, CeilingPerHour: 0.096, SavingPerHour: 0.304, Dark: []string{"shop/Deployment/cart"}, Risks: []string{"shop/cart uses an emptyDir"},
			Remove: []view.Leaving{{Node: nodes[0].Name, InstanceType: "Standard_D8s_v5", PricePerHour: 0.384, Pods: 2}},
			Launch: []view.Launch{{Pool: "default", Offering: candidate("Standard_D2als_v6", 2, 4, 0.08, "").Offering, Count: 1, CPUPercent: 27, MemoryPercent: 35}},
			Moves:  []view.Move{{Workload: "shop/web", Count: 1, From: nodes[0].Name}, {Workload: "shop/cart", Count: 1, From: nodes[0].Name, To: nodes[2].Name}}}}
	shrink.Status.Phase = view.Waiting
	roll := &view.Proposal{ID: "d-90e3f", Kind: "drift", Revision: 1, Created: ago(9 * time.Minute),
		Change: view.Change{Summary: "replace 1 drifted node", Pods: 1, PricePerHour: 0.161, SavingPerHour: 0.031,
			Remove: []view.Leaving{{Node: nodes[3].Name, InstanceType: "Standard_D4s_v5", PricePerHour: 0.192, Pods: 1}},
			Launch: []view.Launch{{Pool: "default", Offering: nodes[5].Offering, Count: 1, CPUPercent: 6, MemoryPercent: 4}}}}
	status := fmt.Sprintf(`{"phase":"Running","allowedBy":"ana","wave":{"stage":"Joining","since":%q,"nodes":[%q],"claims":[%q]}}`,
		ago(22*time.Second).Format(time.RFC3339), nodes[3].Name, nodes[5].Claim)
	if err := json.Unmarshal([]byte(status), &roll.Status); err != nil {
		panic(err)
	}

	v := &view.View{At: time.Now(), Nodes: nodes, Proposals: []*view.Proposal{scaleUp("s-7c21d"), shrink, roll},
		Banner: view.Banner{Context: "prod-westus2", Region: "westus2", User: "ana", Role: view.Lead, Installed: true, Mode: "supervised",
			Pending: 7, PendingSince: ago(6 * time.Minute), Nodes: 5, Pods: 18, CostPerHour: 1.193, PriceSource: "Azure retail", PricesAsOf: ago(24 * time.Hour)},
		Alerts: []view.Alert{
			{Severity: view.Critical, Text: "aks-default-r8d2k has been draining for 8m", Since: ago(8 * time.Minute), Cause: view.Ref{Type: view.NodeRef, Name: nodes[3].Name}},
			{Severity: view.Warning, Text: "quota standardDalv6Family is 88% used"}},
		Pending: []view.Pending{
			{Workload: "default/inflate", Count: 6, Requests: inflate.Requests, Since: ago(14 * time.Second), Reason: "waits for approval", ServedBy: []view.Ref{{Type: view.ProposalRef, Name: "s-7c21d"}}},
			{Workload: "ml/train", Count: 1, Pods: []*view.Pod{pod(huge, 1, "")}, Requests: huge.Requests, Since: ago(6 * time.Minute), Stuck: true, Reason: "needs 400 CPU; the largest size in pool default has 192"}},
		Pools: []view.Pool{
			{Name: "default", Class: "default", Nodes: 5, CostPerHour: 0.967, Policy: "WhenEmptyOrUnderutilized after 30s",
				Usage:   []view.Usage{{Resource: "cpu", Used: "24", Limit: "28", Percent: 86}, {Resource: "memory", Used: "88Gi"}},
				Budgets: []view.Allowance{{Reason: "Underutilized", Now: 1}, {Reason: "Drifted", Next: 2, Changes: time.Now().Add(3 * time.Hour)}},
				Modes:   map[view.Kind]string{view.ScaleUp: "ask", view.Consolidation: "ask", "empty": "auto"}},
			{Name: "gpu", Class: "gpu", Problem: "AKSNodeClass gpu does not exist"}},
		History: []view.Event{
			{At: ago(12 * time.Second), Action: "proposed", Kind: view.ScaleUp, What: "launch 1 × Standard_D8als_v6 for 6 pods", ID: "s-7c21d"},
			{At: ago(8 * time.Minute), Action: "approved", Kind: "drift", By: "ana", What: "replace 1 drifted node", Why: "security patch", ID: roll.ID, Proposal: roll},
			{At: ago(time.Hour), Action: "failed", Kind: view.ScaleUp, By: "auto", What: "launch 1 × Standard_D8as_v5", Why: "ZonalAllocationFailed"}}}
	for i := range 6 {
		v.Pending[0].Pods = append(v.Pending[0].Pods, pod(inflate, i, ""))
	}
	for _, c := range ranked {
		v.Sizes = append(v.Sizes, view.Size{Name: c.InstanceType, VCPUs: c.VCPUs, MemoryGiB: c.MemoryGiB, Arch: "amd64", Zones: []string{"westus2-1", "westus2-2"},
			OnDemand: c.PricePerHour, Spot: c.PricePerHour / 5, Quota: &view.Quota{Name: "standardDalv6Family", Limit: 100, Used: 88}})
	}
	v.Sizes[2].Quota, v.Sizes[2].Blocks = nil, []view.Block{{Zone: "westus2-2", Reason: "ZonalAllocationFailed", Until: time.Now().Add(20 * time.Minute)}}
	for i := range 60 {
		v.Samples = append(v.Samples, view.Sample{At: ago(time.Duration(60-i) * 10 * time.Second), Pending: i % 30 / 23 * 7, Nodes: 3 + i/25, CostPerHour: view.Price(0.6 + float64(i/20)*0.29)})
	}
	return v
}

// largeCluster is busyCluster with that many more nodes, and pods spread over them.
func largeCluster(nodes, pods int) *view.View {
	v := busyCluster()
	shapes := make([]*view.Shape, max(1, pods/50))
	for i := range shapes {
		shapes[i] = shape(fmt.Sprint("team-", i%40), fmt.Sprint("service-", i), int64(100+i%5*50), gi/2)
	}
	for i := range nodes {
		n := node(fmt.Sprintf("fleet-%05d", i), "Standard_D16s_v5", 16, 0.768)
		n.Name, n.Zone = fmt.Sprintf("fleet-node-%05d", i), fmt.Sprint("westus2-", i%3+1)
		for k := i; k < pods; k += nodes {
			p := pod(shapes[k%len(shapes)], k, n.Name)
			n.Pods, n.Requested = append(n.Pods, p), n.Requested.Add(p.Requests)
		}
		v.Nodes = append(v.Nodes, n)
	}
	v.Banner.Nodes += nodes
	v.Banner.Pods += pods
	return v
}
