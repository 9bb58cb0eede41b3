package tui

import (
	"slices"

	"github.com/joiner-aks/joiner/engine/view"
)

// lessons is what the sandbox's user has tried.
type lessons struct {
	scenes           []view.Scene
	approved, paused bool
}

func (l *lessons) note(intent view.Intent) {
	switch intent := intent.(type) {
	case view.Approve:
		l.approved = true
	case view.Suspend:
		l.paused = true
	case view.Scene:
		if !slices.Contains(l.scenes, intent) {
			l.scenes = append(l.scenes, intent)
		}
	}
}

// scenes are the sandbox's staged events, in the order that it teaches them.
var scenes = []struct {
	key   string
	scene view.Scene
	does  string
}{
	{"F", view.Fragment, "scatter pods over half-empty nodes"},
	{"I", view.NewImage, "release a new node image"},
	{"E", view.SpotEviction, "have Azure evict a spot node"},
	{"O", view.StockOut, "run a zone out of stock"},
}

// lesson names the next key worth pressing.
func (m *model) lesson() line {
	teach := func(key, does string) line {
		return spaced(text(spot|bold, "Next: press"), text(spot|bold|inverse, " "+key+" "), text(spot, does))
	}
	b := &m.view.Banner
	has := func(phase view.Phase) bool {
		return slices.ContainsFunc(m.view.Proposals, func(p *view.Proposal) bool { return p.Status.Phase == phase })
	}
	switch {
	case b.Loading || b.ReadOnly:
		return nil
	case len(b.Pauses) > 0:
		return teach("p", "then y to resume; what is paused does not start")
	case has(view.Waiting) && cannotApprove(m) != "" && m.tabs[m.tab].name != "Proposals":
		return teach("3", "to see the proposals that wait for you")
	case has(view.Waiting):
		return teach("a", "then y to approve; enter shows why, and x rejects")
	case has(view.Running) && m.tabs[m.tab].name != "Map":
		return teach("6", "to watch the nodes fill and drain on the map")
	case has(view.Running):
		return text(spot, "New nodes boot first; pods move only once there is room for them.")
	case b.Pending > 0:
		return teach("2", "to see why pods wait, while joiner plans for them")
	case b.Inflate == 0 && !m.lessons.approved:
		return teach("+", "a few times to add pods that need a new node")
	}
	for _, s := range scenes {
		if !slices.Contains(m.lessons.scenes, s.scene) {
			return teach(s.key, "to "+s.does+" (or + and - for pods)")
		}
	}
	if !m.lessons.paused {
		return teach("p", "then y to pause everything, as you would in an incident")
	}
	return teach("?", "for every key, or q to quit")
}
