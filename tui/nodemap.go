package tui

import (
	"cmp"
	"slices"
	"strings"

	"github.com/joiner-aks/joiner/engine/view"
)

// nodeMap draws nodes as tiles. Its two columns are never shown: they are the two groupings.
type nodeMap struct {
	*table[*view.Node]
	// strips are the rows of tiles as last drawn, which up and down move between.
	strips []strip
}

// A strip is a row of tiles, or the heading of a group.
type strip struct {
	from, to int
	heading  bool
}

const tileWidth, tileHeight = 25, 4

func zoneOf(n *view.Node) string { return cmp.Or(zone(n.Zone), "zone unknown") }

func managedFirst(a, b *view.Node) int {
	if (a.Pool == "") != (b.Pool == "") {
		return cmp.Compare(b.Pool, a.Pool)
	}
	return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(poolOf(a), poolOf(b)))
}

func newNodeMap() *nodeMap {
	t := nodeRows("Map by pool")
	t.columns, t.order = []column[*view.Node]{{compare: managedFirst}, {compare: by(zoneOf)}}, 1
	return &nodeMap{table: t}
}

func (nm *nodeMap) regroup() {
	nm.order = 3 - nm.order
	nm.title = []string{"Map by pool", "Map by zone"}[nm.order-1]
}

func (nm *nodeMap) group(n *view.Node) string {
	if nm.shown.query.order == 2 {
		return zoneOf(n)
	}
	return poolOf(n)
}

// arrangeStrips breaks the groups into rows of across tiles, and counts the lines that takes.
func (nm *nodeMap) arrangeStrips(across, lines int) (height int) {
	nm.strips = nm.strips[:0]
	rows := nm.shown.rows
	for from := 0; from < len(rows); {
		to, name := from, nm.group(rows[from])
		for to < len(rows) && nm.group(rows[to]) == name {
			to++
		}
		nm.strips = append(nm.strips, strip{from, to, true})
		for height++; from < to; from += min(across, to-from) {
			nm.strips = append(nm.strips, strip{from: from, to: min(to, from+across)})
			height += lines
		}
	}
	return height
}

func (nm *nodeMap) cursorStrip() int {
	return slices.IndexFunc(nm.strips, func(s strip) bool { return !s.heading && s.from <= nm.cursor && nm.cursor < s.to })
}

func (nm *nodeMap) move(down, right int) {
	target := nm.cursor + right
	if at := nm.cursorStrip(); at >= 0 && down != 0 {
		offset, step := nm.cursor-nm.strips[at].from, cmp.Compare(down, 0)
		for i := at + step; down != 0 && i >= 0 && i < len(nm.strips); i += step {
			if s := nm.strips[i]; !s.heading {
				target, down = min(s.from+offset, s.to-1), down-step
			}
		}
	}
	nm.touched, nm.slips = true, slips{}
	nm.place(target)
}

// tiles draws the map in at most room lines, with a cursor on row current if there is one.
func (nm *nodeMap) tiles(width, room, current int) (out []line, legend line) {
	// Tiles shrink to a line each, then to a cell each, before the map has to scroll.
	rows, tile, lines := nm.shown.rows, nm.bigTile, tileHeight
	legend = text(dim, "● ready  ↑ coming  ↓ going  ✗ fault")
	if len(rows) > room*width/tileWidth/tileHeight || nm.arrangeStrips((width+1)/(tileWidth+1), tileHeight) > room {
		tile, lines = nm.slimTile, 1
		legend = dotted(legend, text(dim, "bars: CPU, memory"))
		if len(rows) > room*width/tileWidth || nm.arrangeStrips((width+1)/(tileWidth+1), 1) > room {
			tile, legend = nm.tinyTile, text(dim, "▁▄▇ CPU or memory requested  ↑ coming  ↓ going  ✗ fault")
			nm.arrangeStrips(width/2, 1)
		}
	}
	at := nm.cursorStrip()
	nm.top = max(0, min(nm.top, at-1, len(nm.strips)-room), at-room+1)
	for _, s := range nm.strips[nm.top:min(len(nm.strips), nm.top+room)] {
		if s.heading {
			var cost view.Price
			for _, n := range rows[s.from:s.to] {
				cost += n.PricePerHour
			}
			out = append(out, dotted(text(bold, nm.group(rows[s.from])), text(dim, view.Count(s.to-s.from, "node")), price(cost).in(dim)))
			continue
		}
		block := make([]line, lines)
		block[0] = make(line, 0, 2*(s.to-s.from))
		for i := s.from; i < s.to; i++ {
			tile(block, rows[i], i == current)
		}
		for _, l := range block {
			if l.width() > width { // by the gap after the last tile
				l = l.cut(0, width)
			}
			out = append(out, l)
		}
	}
	if end := nm.top + room; end < len(nm.strips) {
		legend = dotted(textf(accent, "%d more below", len(rows)-nm.strips[end].from), legend)
	}
	return out, legend
}

func (nm *nodeMap) draw(m *model, width, height int) []line {
	out := []line{nm.caption(m, width)}
	n, ok := nm.row()
	if !ok {
		return append(out, nm.absence(m, width)...)
	}
	tiles, legend := nm.tiles(width, height-3, nm.cursor)
	out = append(out, tiles...)
	if spare := height - len(out) - 2; spare >= 6 {
		return append(append(out, legend, nil), m.preview(nm.subject(), width, spare)...)
	}
	return append(tall(out, height-2), legend, dotted(text(bold, "› "+n.Name), status(n), text(plain, shortSize(n.InstanceType)),
		textf(plain, "cpu %d%% mem %d%%", cpuPercent(n), memoryPercent(n)), price(n.PricePerHour)))
}

func shortSize(name string) string { return strings.TrimPrefix(name, "Standard_") }

// tileLook is look, with the mark in place of the sign.
func (nm *nodeMap) tileLook(n *view.Node) (string, style) {
	if nm.marks[nm.id(n)] {
		return "*", spot
	}
	return look(n)
}

func (nm *nodeMap) bigTile(block []line, n *view.Node, current bool) {
	sign, s := nm.tileLook(n)
	edge, box := faint, strings.Split("╭─╮│╰╯", "")
	if current {
		edge, box = accent|bold, strings.Split("┏━┓┃┗┛", "")
	}
	const inner = tileWidth - 2
	border := func(left string, words line, right string) line {
		words = words.squeeze(inner)
		return cat(text(edge, left), words, repeat(edge, box[1], inner-words.width()), text(edge, right), gap(1))
	}
	side := func(name string, pct int) line {
		return cat(text(edge, box[3]), text(dim, name), bar(s, pct, inner-9), textf(plain, " %3d%%", pct).fit(5), text(edge, box[3]), gap(1))
	}
	foot := spaced(text(dim, shortSize(n.InstanceType)), text(dim, view.Count(len(n.Pods), "pod")))
	if n.Status != view.Ready {
		foot = spaced(text(dim, shortSize(n.InstanceType)), text(s, string(n.Status)))
	}
	if n.CapacityType == "spot" {
		foot = spaced(foot, capacity(n.CapacityType))
	}
	for y, l := range []line{border(box[0], spaced(text(s, sign), text(plain, n.Name)), box[2]),
		side("cpu ", cpuPercent(n)), side("mem ", memoryPercent(n)), border(box[4], foot, box[5])} {
		block[y] = append(block[y], l...)
	}
}

func pointer(current bool) span {
	if current {
		return span{"›", 1, accent | bold}
	}
	return span{" ", 1, plain}
}

func (nm *nodeMap) slimTile(block []line, n *view.Node, current bool) {
	sign, s := nm.tileLook(n)
	name := text(plain, n.Name[strings.LastIndexByte(n.Name, '-')+1:]).squeeze(11).fit(11)
	block[0] = append(append(block[0], pointer(current)), spaced(text(s, sign), bar(s, cpuPercent(n), 5), bar(s, memoryPercent(n), 5), name)...)
}

// tinyTile allocates nothing, as a frame can hold thousands.
func (nm *nodeMap) tinyTile(block []line, n *view.Node, current bool) {
	sign, s := nm.tileLook(n)
	if sign == "●" {
		sign = levels[max(0, min(6, max(cpuPercent(n), memoryPercent(n))*7/100))] // a whole block would join the tile above
	}
	block[0] = append(block[0], pointer(current), span{sign, 1, s})
}
