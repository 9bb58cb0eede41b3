package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
)

// group is pods that can take each other's place.
type group struct {
	*cluster.Shape
	index   int
	pods    []*cluster.Pod
	volumes *volumes
	need    pack.Vec
	// obstacle is set if no node will do, whatever the pools.
	obstacle *Obstacle
	// own is what the spec requires, volumes aside.
	own *choice
	// stances go from every preference honoured to none.
	stances []stance
	// counted holds the counters that count these pods.
	counted []*counter
}

// stance is what a group asks for once some of its preferences are given up.
type stance struct {
	choice *choice
	rules  []boundRule
}

// boundRule is a rule with the counter of its term.
type boundRule struct {
	*rule
	counter *counter
}

func (g *group) loosest() *stance { return &g.stances[len(g.stances)-1] }

// tangled reports whether the place of one of these pods bears on that of another.
func (g *group) tangled() bool { return len(g.counted) > 0 || len(g.stances[0].rules) > 0 }

var noVolumes = &volumes{selection: anyNode}

// groupsOf keeps the order in which each group first appears.
func (p *Planner) groupsOf(pods []*cluster.Pod) (groups []*group) {
	type key struct {
		shape   *cluster.Shape
		volumes string
	}
	runs := 0
	for i := range pods {
		if i == 0 || pods[i].Shape != pods[i-1].Shape {
			runs++
		}
	}
	byKey := make(map[key]*group, runs)
	var last *group
	var spare []group
	for i, pod := range pods {
		if last != nil && last.Shape == pod.Shape && len(pod.Claims) == 0 && last.volumes == noVolumes {
			last.add(pods, i)
			continue
		}
		k, v := key{shape: pod.Shape}, noVolumes
		if len(pod.Claims) > 0 {
			v = new(p.volumesOf(pod))
			k.volumes = string(appendWords(appendWords(v.selection.appendKey(nil), v.problem), v.drivers...))
		}
		if last = byKey[k]; last == nil {
			if len(spare) == 0 {
				spare = make([]group, min(len(groups)+1, 256))
			}
			last, spare = &spare[0], spare[1:]
			*last = group{Shape: pod.Shape, index: len(groups), volumes: v, need: p.need(pod.Requests, v.count(diskDriver))}
			last.own, last.obstacle = p.choiceOf(pod.Shape, true), last.unplaceable()
			byKey[k], groups = last, append(groups, last)
		}
		last.add(pods, i)
	}
	return groups
}

// add appends pods[i]. Replicas mostly stand together, and then g.pods is a part of pods and no copy.
func (g *group) add(pods []*cluster.Pod, i int) {
	if n := len(g.pods); n == 0 || n <= i && &g.pods[0] == &pods[i-n] {
		g.pods = pods[i-n : i+1 : i+1]
	} else {
		g.pods = append(g.pods, pods[i])
	}
}

func (g *group) unplaceable() *Obstacle {
	const elsewhere = "run it on an AKS node pool that joiner does not manage"
	switch {
	case g.DRA:
		return &Obstacle{Code: CodeUnsupported, Detail: "it has resource claims (DRA), which joiner cannot model", Fix: elsewhere}
	case g.Windows:
		return &Obstacle{Code: CodeUnsupported, Detail: "it needs Windows, and joiner launches only Linux nodes", Fix: elsewhere}
	case strings.Contains(g.RuntimeClass, "kata"):
		return &Obstacle{Code: CodeUnsupported, Fix: elsewhere,
			Detail: fmt.Sprintf("its RuntimeClass %s needs Kata, which joiner's nodes lack", g.RuntimeClass)}
	case g.volumes.problem != "":
		return &Obstacle{Code: CodeVolume, Detail: g.volumes.problem, Fix: "mend the claim; no node would help"}
	}
	return nil
}

// required is what a group cannot do without.
func (g *group) required() *choice { return g.own.and(g.volumes.selection) }

// addStances gives up one preference at a time, in Karpenter's order: pod affinity, pod
// anti-affinity, node affinity from the heaviest term on, spread, and PreferNoSchedule.
func (q *problem) addStances(g *group) {
	var rules []boundRule
	for _, r := range q.rulesOf(g.Shape) {
		if !r.soft || q.preferences {
			rules = append(rules, boundRule{r, q.counter(r.term)})
		}
	}
	var wishes []corev1.PreferredSchedulingTerm
	if a := g.Affinity; q.preferences && a != nil && a.NodeAffinity != nil {
		wishes = slices.Clone(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		slices.SortStableFunc(wishes, func(a, b corev1.PreferredSchedulingTerm) int { return cmp.Compare(b.Weight, a.Weight) })
	}
	lenient := g.required()
	base := lenient
	if untolerated(g.Shape, q.fleet.softTaints, false) != nil {
		base = q.choiceOf(g.Shape, false).and(g.volumes.selection)
	}
	for {
		st := stance{base, rules}
		if len(wishes) > 0 {
			st.choice = base.and(selectionOf(wishes[0].Preference))
		}
		g.stances = append(g.stances, st)
		switch soft := len(rules) > 0 && rules[0].soft; {
		case soft && (rules[0].kind != spread || len(wishes) == 0):
			rules = rules[1:]
		case len(wishes) > 0:
			wishes = wishes[1:]
		case base != lenient:
			base = lenient
		default:
			return
		}
	}
}

// inPlacingOrder puts first the pods that matter most, then those that volumes tie down, then the largest.
// It sorts copies of the keys, since the groups of a large backlog do not fit the processor's cache.
func inPlacingOrder(groups []*group) {
	type key struct {
		priority, freedom int32
		bulk              int64
		index             int
		group             *group
	}
	keys := make([]key, len(groups))
	for i, g := range groups {
		keys[i] = key{g.Priority, int32(g.volumes.freedom()), g.Bulk(), g.index, g}
	}
	slices.SortFunc(keys, func(a, b key) int {
		switch {
		case a.priority != b.priority:
			return cmp.Compare(b.priority, a.priority)
		case a.freedom != b.freedom:
			return cmp.Compare(a.freedom, b.freedom)
		case a.bulk != b.bulk:
			return cmp.Compare(b.bulk, a.bulk)
		}
		return a.index - b.index
	})
	for i := range keys {
		groups[i] = keys[i].group
	}
}
