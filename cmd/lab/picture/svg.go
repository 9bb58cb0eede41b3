package main

import (
	"fmt"
	"html"
	"image/color"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/vt"
)

const (
	cellWidth, cellHeight, margin = 9, 19, 16
	paper, ink                    = "#14161b", "#dfe3ea"
)

// strokes draws the corners and the upright of a line, from the top left of a cell.
var strokes = map[rune]string{
	'│': "4.5 0v19", '╭': "4.5 19v-5q0 -4.5 4.5 -4.5", '╮': "4.5 19v-5q0 -4.5 -4.5 -4.5",
	'╰': "4.5 0v5q0 4.5 4.5 4.5", '╯': "4.5 0v5q0 4.5 -4.5 4.5",
}

// svg draws a captured screen. Words are pinned to their cells and blocks are drawn as
// shapes, so that the picture holds together in whatever font the reader has.
func svg(screen string) string {
	term := vt.NewEmulator(columns, rows)
	_, _ = term.WriteString(strings.ReplaceAll(strings.TrimSuffix(screen, "\n"), "\n", "\r\n")) // fails only once closed

	var shapes, words strings.Builder
	for y := range rows {
		for x := 0; x < columns; {
			first := term.CellAt(x, y)
			run, end := first.Content, x+1
			for ; end < columns && continues(first, term.CellAt(end, y)); end++ {
				run += term.CellAt(end, y).Content
			}
			fg, bg := hex(first.Style.Fg, ink), hex(first.Style.Bg, paper)
			if first.Style.Attrs&uv.AttrReverse != 0 {
				fg, bg = bg, fg
			}
			left, top, width := margin+x*cellWidth, margin+y*cellHeight, (end-x)*cellWidth
			x = end
			box := func(from, height int, fill string) {
				fmt.Fprintf(&shapes, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", left, top+from, width, height, fill)
			}
			if bg != paper {
				box(0, cellHeight, bg)
			}
			switch r := []rune(first.Content + " ")[0]; {
			case r == ' ':
			case r == '─':
				box(cellHeight/2, 1, fg)
			case strings.ContainsRune("│╭╮╰╯", r):
				for x := left; x < left+width; x += cellWidth {
					fmt.Fprintf(&shapes, `<path d="M%d %dm%s" fill="none" stroke="%s" shape-rendering="auto"/>`+"\n", x, top, strokes[r], fg)
				}
			case r >= '▁' && r <= '█':
				height := cellHeight * int(r-'▁'+1) / 8
				box(cellHeight-height, height, fg)
			default:
				weight := ""
				if first.Style.Attrs&uv.AttrBold != 0 {
					weight = ` font-weight="bold"`
				}
				fmt.Fprintf(&words, `<text x="%d" y="%d" textLength="%d" fill="%s"%s>%s</text>`+"\n", left, top+14, width, fg, weight, html.EscapeString(run))
			}
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" height="%[2]d" role="img">
<title>The joiner console, running its demo</title>
<rect width="100%%" height="100%%" rx="10" fill="%[3]s"/>
<g shape-rendering="crispEdges">
%[4]s</g>
<g font-family="Menlo, 'DejaVu Sans Mono', Consolas, monospace" font-size="15">
%[5]s</g>
</svg>
`, columns*cellWidth+2*margin, rows*cellHeight+2*margin, paper, &shapes, &words)
}

// continues reports whether next belongs to the word, or the row of one sign, that first begins.
func continues(first, next *uv.Cell) bool {
	letter := func(c *uv.Cell) bool { return len(c.Content) == 1 && c.Content != " " }
	return first.Style.Equal(&next.Style) && (first.Content == next.Content || letter(first) && letter(next))
}

func hex(c color.Color, unset string) string {
	if c == nil {
		return unset
	}
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}
