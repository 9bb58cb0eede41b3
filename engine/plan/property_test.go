package plan_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

func pick[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "pick") }
func upTo(t *rapid.T, n int) int            { return rapid.IntRange(0, n).Draw(t, "number") }

func anyRule(t *rapid.T, apps int) podOption {
	app, key := fmt.Sprint("app", upTo(t, apps-1)), pick(t, zoneKey, hostKey)
	soft := func(p *corev1.Pod) { spreads(key, 1)(p); softly(p) }
	return pick(t, func(*corev1.Pod) {}, spreads(zoneKey, 1), spreads(key, 2), spreads(capacityKey, 1), soft, avoids(app, key), joins(app, key),
		selects(zoneKey, z2), selects(capacityKey, "on-demand"), selects("team", pick(t, "a", "b")), tolerates("special"), hostPort(80),
		requires(term(sizeKey, "In", d4), term(zoneKey, "In", z3)), prefers(1, term(sizeKey, "In", d8)))
}

// anyWorld has up to three pools, some nodes with pods, and pending pods under every kind of rule.
func anyWorld(t *rapid.T, limits bool) *world {
	first := pool("default", d2, d4, d8, d16, a4)
	if limits {
		limited(first, pick(t, "cpu", "nodes"), fmt.Sprint(upTo(t, 24)))
	}
	w := newWorld(t, first)
	if pick(t, false, true) {
		w.Put(weighted(openPool("teams", in("team", "a", "b"), in(zoneKey, z1, z2)), pick[int32](t, 0, 10)))
	}
	if pick(t, false, true) {
		special := openPool("special", in(capacityKey, "spot"))
		special.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "special", Effect: corev1.TaintEffectNoSchedule}}
		w.Put(special)
	}
	if pick(t, false, true) {
		w.daemon("everywhere", "100m")
		w.daemon("zonal", "300m", selects(zoneKey, z1))
	}
	if pick(t, false, true) {
		w.cat.Blocks = []catalog.Block{{InstanceType: pick(t, a4, d8, ""), Zone: pick(t, z1, z3), Reason: "sold out", Until: now.Add(time.Hour)}}
	}
	nodes, apps := upTo(t, 4), 1+upTo(t, 4)
	for i := range nodes {
		w.node(fmt.Sprint("node", i), pick(t, d4, d8), pick(t, z1, z2, z3))
	}
	for i := range apps {
		app, cpu := fmt.Sprint("app", i), pick(t, "100m", "500m", "700m", "1500m", "3")
		options := []podOption{requests("memory", pick(t, "128Mi", "1Gi", "5Gi")), anyRule(t, apps), anyRule(t, apps)}
		w.pods(upTo(t, 12), app, cpu, options...)
		if nodes > 0 {
			w.pods(upTo(t, 1), app, cpu, append(options, on(fmt.Sprint("node", upTo(t, nodes-1))))...)
		}
		for j := range pick(t, 0, 0, 2) {
			w.pods(1, app, cpu, append(options, w.disk(fmt.Sprint(app, "-", j), pick(t, nil, []string{z1}, []string{z2, z3})...))...)
		}
	}
	return w
}

func TestPlansKeepEveryHardRule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := anyWorld(t, pick(t, false, true))
		w.solve()
		// One Planner answers what-if after what-if, and each must be as if it were the first.
		p := w.planner()
		for _, n := range w.Snapshot().Nodes {
			req := plan.Request{Pods: append(p.Demand(), n.Movable()...), Quick: true}
			if pick(t, true, false) {
				req.Remove = []*cluster.Node{n}
			}
			got := p.Solve(req)
			w.check(req, got)
			w.equal(w.json(p.Describe(got)), w.json(w.planner().Describe(w.planner().Solve(req))))
		}
	})
}

func layout(p *plan.Plan) (text string) {
	line := func(where string, pods []*cluster.Pod) {
		for _, pod := range pods {
			where += " " + pod.Name + fmt.Sprint(pod.Claims)
		}
		text += where + "\n"
	}
	for _, e := range p.Existing {
		line(e.Node.Name+" "+e.Node.Zone(), e.Pods)
	}
	for _, n := range p.Launch {
		line(fmt.Sprint(n.Pool, n.Offering), n.Pods)
	}
	for _, u := range p.Unschedulable {
		line(u.Reason, u.Pods)
	}
	return text
}

func TestPlanningAgainWhileNodesStartBuysNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := anyWorld(t, pick(t, false, true))
		first := w.solve()
		w.claim(first)
		if again := w.solve(); len(again.Launch) > 0 || waiting(again) > waiting(first) {
			t.Fatalf("the first plan was\n%sand the second is\n%s", layout(first), layout(again))
		}
	})
}

func TestWithoutLimitsEveryPodThatFitsASizeGetsANode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, pool("default", d2, d4, d8, d16, a4))
		for i := range 1 + upTo(t, 20) {
			app := fmt.Sprint("app", i)
			w.pods(1+upTo(t, 20), app, fmt.Sprint(upTo(t, 9000), "m"), requests("memory", fmt.Sprint(upTo(t, 20000), "Mi")),
				pick(t, hostPort(80), spreads(zoneKey, 1), spreads(hostKey, 2), avoids(app, hostKey), selects(zoneKey, z1), tolerates("none")))
		}
		w.equal(waiting(w.solve()), 0)
	})
}

// cheapestByBruteForce tries every partition of the pods.
func cheapestByBruteForce(machines map[*machine]apis.Price, pods []*cluster.Pod, parts [][]*cluster.Pod) apis.Price {
	if len(pods) > 0 {
		best := cheapestByBruteForce(machines, pods[1:], append(slices.Clip(parts), pods[:1:1]))
		for i := range parts {
			joined := slices.Clone(parts)
			joined[i] = append(slices.Clip(parts[i]), pods[0])
			best = min(best, cheapestByBruteForce(machines, pods[1:], joined))
		}
		return best
	}
	var total apis.Price
	for _, part := range parts {
		var used cluster.Resources
		best, ports := apis.Price(math.Inf(1)), 0
		for _, p := range part {
			used, ports = used.Add(p.Requests), ports+len(p.HostPorts)
		}
		for m, price := range machines {
			if ports < 2 && used.Fits(m.room) && !slices.ContainsFunc(part, func(p *cluster.Pod) bool {
				return p.NodeSelector[zoneKey] != "" && p.NodeSelector[zoneKey] != m.labels[zoneKey]
			}) {
				best = min(best, price)
			}
		}
		total += best
	}
	return total
}

func TestSmallPlansMatchBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		only := openPool("default", in(capacityKey, "on-demand"))
		w := newWorld(t, only)
		w.size("Standard_E4s_v5", 4, 3800, 28, apis.Price(20+upTo(t, 20))/100)
		w.daemon("agent", fmt.Sprint(upTo(t, 400), "m"))
		for i := range 1 + upTo(t, 6) {
			w.pods(1, fmt.Sprint("app", i), fmt.Sprint(upTo(t, 5000), "m"), requests("memory", fmt.Sprint(upTo(t, 16), "Gi")),
				pick(t, tolerates("none"), hostPort(80), selects(zoneKey, z1), selects(zoneKey, z2)))
		}
		machines := map[*machine]apis.Price{}
		for _, size := range w.cat.Sizes {
			for _, zone := range []string{z1, z2} {
				machines[w.machine("any", only, apis.Offering{InstanceType: size.Name, Zone: zone, CapacityType: "on-demand"}, nil)] = size.OnDemand
			}
		}
		w.equal(w.solve().PricePerHour, cheapestByBruteForce(machines, w.Snapshot().Pending(), nil).Round())
	})
}
