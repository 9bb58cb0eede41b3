package tui

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/view"
)

func pendingTable() *table[*view.Pending] {
	type row = *view.Pending
	workload := func(p row) string { return p.Workload }
	return &table[row]{
		title: "Pending workloads", empty: "No pod is waiting for a node.", resource: "pods", previewRows: 7,
		rows: func(v *view.View) []row { return pointers(v.Pending) },
		size: func(v *view.View) int { return len(v.Pending) },
		id:   workload, about: aboutPending,
		words: func(p row) string { return words(p.Workload, p.Reason) },
		fault: func(p row) bool { return p.Stuck },
		labels: func(p row) map[string]string {
			if len(p.Pods) == 0 {
				return nil
			}
			return p.Pods[0].Labels
		},
		columns: []column[row]{
			nameColumn("WORKLOAD", 18, workload),
			figureColumn("PODS", "", 0, func(p row) int { return p.Count }, number),
			figureColumn("CPU", "C", 2, func(p row) int64 { return p.Requests.MilliCPU }, coresCell),
			figureColumn("MEM", "M", 2, func(p row) int64 { return p.Requests.Memory }, memoryCell),
			ageColumn(0, func(p row) time.Time { return p.Since }),
			{title: "SERVED BY", key: "S", least: 16, name: true, cell: servedBy, compare: by(func(p row) int { return len(p.ServedBy) })},
			proseColumn("REASON", 1, 16, func(p row) line { return text(plain, p.Reason) }),
		},
	}
}

func coresCell(milli int64) line  { return text(plain, cores(milli)) }
func memoryCell(bytes int64) line { return text(plain, memory(bytes)) }

func servedBy(p *view.Pending) line {
	switch {
	case p.Stuck:
		return text(bad, "✗ stuck")
	case len(p.ServedBy) == 0:
		return text(dim, "-")
	case len(p.ServedBy) > 1:
		return textf(accent, "%s +%d", p.ServedBy[0].Name, len(p.ServedBy)-1)
	}
	return text(accent, p.ServedBy[0].Name)
}

func describePending(v *view.View, p *view.Pending, width int) []line {
	reason := plain
	if p.Stuck {
		reason = bad
	}
	out := slices.Concat(
		fact("Waiting", textf(plain, "%s of %s, for %s", view.Count(p.Count, "pod"), p.Workload, age(p.Since))),
		prose("Reason", reason, p.Reason, width),
		fact("Each asks", text(plain, requests(p.Requests))))
	for _, ref := range p.ServedBy[:min(len(p.ServedBy), 8)] {
		state := line(nil)
		if s, _ := resolve(v, ref); s.proposal != nil {
			state = dotted(phase(s.proposal), text(plain, s.proposal.Summary))
		} else if s.node != nil {
			state = dotted(status(s.node), offering(s.node.Offering))
		}
		out = append(out, fact("Served by", dotted(text(accent, ref.Name), state))...)
	}
	if len(p.Pods) > 0 {
		out = append(out, prose("Selects", plain, pairs(p.Pods[0].NodeSelector), width)...)
	}
	return out
}

func pairs(set map[string]string) string {
	var out []string
	for _, key := range slices.Sorted(maps.Keys(set)) {
		out = append(out, key+"="+set[key])
	}
	return strings.Join(out, " ")
}

// A podRow is a pod, with its workload's row if it is pending.
type podRow struct {
	*view.Pod
	group *view.Pending
}

func allPods(v *view.View) iter.Seq[podRow] {
	return func(yield func(podRow) bool) {
		for i := range v.Pending {
			for _, p := range v.Pending[i].Pods {
				if !yield(podRow{p, &v.Pending[i]}) {
					return
				}
			}
		}
		for _, n := range v.Nodes {
			for _, p := range n.Pods {
				if !yield(podRow{Pod: p}) {
					return
				}
			}
		}
	}
}

func podState(p *view.Pod) (string, style) {
	switch {
	case !p.Deleting.IsZero():
		return "Terminating", dim
	case p.Node == "":
		return "Pending", warn
	case !p.Ready:
		return "NotReady", warn
	}
	return "Running", good
}

func podStateWord(p *view.Pod) string {
	word, _ := podState(p)
	return word
}

func podStatus(p *view.Pod) line {
	word, s := podState(p)
	return text(s, word)
}

func podTable() *table[podRow] {
	namespace := wordColumn("NAMESPACE", 0, func(p podRow) string { return p.Namespace })
	namespace.least, namespace.name = 11, true
	namespace.compare = func(a, b podRow) int {
		if c := strings.Compare(a.Namespace, b.Namespace); c != 0 {
			return c
		}
		return strings.Compare(a.Name, b.Name)
	}
	node := wordColumn("NODE", 1, func(p podRow) string { return p.Node })
	node.least, node.name = 17, true
	return &table[podRow]{
		list:  list{query: query{order: 1}},
		title: "Pods", empty: "The cluster has no pods.", resource: "pods",
		rows: func(v *view.View) []podRow { return slices.AppendSeq(make([]podRow, 0, v.Banner.Pods), allPods(v)) },
		size: func(v *view.View) int {
			n := v.Banner.Pending
			for _, node := range v.Nodes {
				n += len(node.Pods)
			}
			return n
		},
		id:    func(p podRow) string { return string(p.UID) },
		about: func(p podRow) subject { return aboutPod(p.Pod, p.group) },
		words: func(p podRow) string {
			return p.Namespace + "/" + p.Name + "\n" + p.Name + "\n" + p.Node + "\n" + podStateWord(p.Pod)
		},
		labels: func(p podRow) map[string]string { return p.Labels },
		fault:  func(p podRow) bool { return !p.Ready },
		columns: []column[podRow]{
			namespace,
			nameColumn("NAME", 20, func(p podRow) string { return p.Name }),
			{title: "STATUS", key: "S", cell: func(p podRow) line { return podStatus(p.Pod) }, compare: by(func(p podRow) string { return podStateWord(p.Pod) })},
			figureColumn("CPU", "C", 3, func(p podRow) int64 { return p.Requests.MilliCPU }, coresCell),
			figureColumn("MEM", "M", 4, func(p podRow) int64 { return p.Requests.Memory }, memoryCell),
			node,
			ageColumn(2, func(p podRow) time.Time { return p.Created }),
			wordColumn("OWNER", 5, func(p podRow) string { return cmp.Or(p.Owner.Kind, "none") }),
			wordColumn("PRIORITY", wideOnly, func(p podRow) string { return p.PriorityClass }),
		},
	}
}

func describePod(p *view.Pod, width int) []line {
	return slices.Concat(
		fact("Status", dotted(podStatus(p), text(dim, age(p.Created)+" old"), protection(p))),
		fact("Node", text(plain, p.Node)),
		fact("Owner", spaced(text(plain, p.Owner.Kind), text(plain, p.Owner.Name))),
		fact("Asks", text(plain, requests(p.Requests))),
		prose("Selects", plain, pairs(p.NodeSelector), width),
		prose("Volumes", plain, strings.Join(p.Claims, ", "), width),
		prose("Labels", dim, pairs(p.Labels), width))
}

func protection(p *view.Pod) line {
	if p.Protected(time.Now()) {
		return text(warn, "do-not-disrupt")
	}
	return nil
}
