package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/view"
)

// banner is the top of every frame: where this is, how it stands, and what is amiss.
func (m *model) banner(width int) []line {
	b := &m.view.Banner
	state := dotted(text(plain, string(b.Role)), text(plain, b.Mode))
	if b.ReadOnly {
		state = dotted(state, text(warn|bold, "read-only"))
	}
	figures := join(gap(2), pendingFigure(b), nodeFigures(b))
	logo := text(accent|bold|inverse, " joiner ")
	room := width - state.width() - figures.width() - 5
	name := text(bold, b.Context)
	if room-logo.width()-1 >= min(name.width(), 20) {
		name = spaced(logo, name.squeeze(room-logo.width()-1))
	}
	first := spread(dotted(name.squeeze(max(room, 8)), state), figures, width)

	where := dotted(text(dim, b.Region), text(dim, b.InCharge), text(dim, b.Subscription), text(dim, b.User))
	if b.Sandbox {
		where = dotted(text(spot, "simulated"), text(dim, b.Region))
	}
	second := spread(where, priceNote(b), width)
	return slices.Concat([]line{first, second}, alarms(b, width), []line{m.tabBar(width)})
}

// pendingFigure never says 0 unless it knows.
func pendingFigure(b *view.Banner) line {
	switch {
	case b.Loading:
		return text(warn, "loading… ? pending")
	case slices.Contains(b.Forbidden, "pods"):
		return text(warn, "? pending")
	case b.Pending > 0:
		return textf(warn|bold, "%d pending", b.Pending)
	}
	return text(good, "0 pending")
}

func nodeFigures(b *view.Banner) line {
	if b.Loading || slices.Contains(b.Forbidden, "nodes") {
		return nil
	}
	cost := b.CostPerHour.String()
	switch {
	case b.Unpriced > 0 && b.CostPerHour == 0:
		cost = "cost unknown"
	case b.Unpriced > 0:
		cost = "≥" + cost
	case b.Estimated:
		cost = "~" + cost
	}
	return cat(text(plain, view.Count(b.Nodes, "node")), gap(2), text(bold, cost))
}

// alarms are the states that must never be forgotten, a line or two each.
func alarms(b *view.Banner, width int) (out []line) {
	alarm := func(s style, word, rest string) {
		out = append(out, spaced(text(s|bold|inverse, " "+word+" "), text(s|bold, rest)).clip(width))
	}
	if !b.StaleSince.IsZero() {
		alarm(bad, "STALE "+age(b.StaleSince), cmp.Or(b.Problem, "the connection is lost"))
	} else if b.Problem != "" {
		alarm(bad, "PROBLEM", b.Problem)
	}
	if len(b.Pauses) > 0 {
		alarm(warn, "PAUSED", pauses(b.Pauses))
	}
	if b.Pending > 0 && slices.ContainsFunc(b.Pauses, func(p view.Pause) bool { return p.Kind == "" || p.Kind == view.ScaleUp }) {
		alarm(bad, "WAITING", fmt.Sprintf("%s for %s while scale-up is paused; p resumes", view.Count(b.Pending, "pod"), age(b.PendingSince)))
	}
	if len(b.Holds) > 0 {
		alarm(warn, "HOLDING", view.Some(b.Holds, 2))
	}
	if len(b.Forbidden) > 0 {
		alarm(warn, "FORBIDDEN", "cannot list "+strings.Join(b.Forbidden, ", "))
	}
	return out
}

func pauses(all []view.Pause) string {
	if len(all) == 1 {
		return pause(all[0])
	}
	scopes := make([]string, len(all))
	for i, p := range all {
		scopes[i] = scope(p.Scope)
	}
	return view.Some(scopes, 3)
}

func pause(p view.Pause) string {
	end := "until resumed"
	if p.Until != nil {
		end = until(p.Until.Time) + " left"
	}
	words := fmt.Sprintf("%s, %s, by %s %s ago", scope(p.Scope), end, p.By, age(p.At.Time))
	if p.Reason != "" {
		words += ": " + p.Reason
	}
	return words
}

// tabBar names the views, with their keys if there is room. Brackets show the open one without colour.
func (m *model) tabBar(width int) line {
	var bar line
	for _, numbered := range []bool{true, false} {
		bar = nil
		end := 0
		for i, t := range m.tabs {
			key := ""
			if numbered {
				key = fmt.Sprintf("%d:", (i+1)%10)
			}
			if i == m.tab {
				bar = cat(bar, text(accent|bold, "["+key+t.name+"]"))
				end = bar.width()
			} else {
				bar = cat(bar, text(dim, " "+key), text(plain, t.name+" "))
			}
		}
		if bar.width() <= width {
			break
		}
		if !numbered {
			from := max(0, end-width)
			bar = bar.cut(from, from+width)
		}
	}
	return bar
}

// statusLines holds the prompt, the outcome of the last key, or the sandbox's next lesson.
func (m *model) statusLines(width int) []line {
	switch {
	case m.prompt != nil:
		return []line{m.prompt.draw(width)}
	case time.Now().Before(m.notice.until):
		sign := map[style]string{good: "✓ ", bad: "✗ "}[m.notice.style]
		lines := wrap(text(m.notice.style, sign), m.notice.style, m.notice.text, width)
		return lines[:min(len(lines), 3)]
	case m.view.Banner.Sandbox:
		return []line{m.lesson()}
	}
	return []line{nil}
}
