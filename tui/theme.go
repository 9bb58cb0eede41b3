package tui

import (
	"errors"
	"fmt"
	"strings"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"
)

// Theme says what the terminal's background is. A pointer to one is a pflag.Value.
type Theme string

// The themes. Auto asks the terminal without waiting for it, and until there is an
// answer uses colours that can be read on either background.
const (
	Auto  Theme = "auto"
	Light Theme = "light"
	Dark  Theme = "dark"
)

func (t *Theme) String() string { return string(*t) }

// Type names the flag's value in help.
func (t *Theme) Type() string { return "theme" }

// Set accepts auto, light or dark.
func (t *Theme) Set(name string) error {
	if theme := Theme(name); theme != Auto && theme != Light && theme != Dark {
		return errors.New("use auto, light or dark")
	}
	*t = Theme(name)
	return nil
}

// A style is one colour, named by its role, with any of the attributes.
type style uint8

const (
	plain style = iota // the terminal's own foreground
	dim
	faint // rules and the empty part of bars, never words
	accent
	good
	warn
	bad
	spot
	colours = 7

	bold     style = 1 << 3
	inverse  style = 1 << 4
	selected style = 1 << 5
	styles         = 1 << 6
)

// inks gives each role its place among the 256 colours, and among the basic 16.
var inks = [...]struct{ light, dark, either, basic int }{
	dim:    {241, 247, 244, -1},
	faint:  {250, 239, 244, -1},
	accent: {25, 75, 32, 6},
	good:   {28, 78, 29, 2},
	warn:   {130, 214, 166, 3},
	bad:    {160, 203, 196, 1},
	spot:   {91, 177, 134, 5},
}

// A palette holds the escape sequence that starts each style.
type palette [styles]string

func newPalette(theme Theme, profile termenv.Profile) *palette {
	var p palette
	for s := range style(styles) {
		var codes []string
		if s&bold != 0 {
			codes = append(codes, termenv.BoldSeq)
		}
		if s&inverse != 0 {
			codes = append(codes, termenv.ReverseSeq)
		}
		ink := inks[s&colours]
		colour, highlight := ink.either, 0
		switch theme {
		case Light:
			colour, highlight = ink.light, 255
		case Dark:
			colour, highlight = ink.dark, 236
		}
		rich := profile == termenv.ANSI256 || profile == termenv.TrueColor
		switch {
		case s&colours == plain:
		case rich:
			codes = append(codes, termenv.ANSI256Color(colour).Sequence(false))
		case profile == termenv.ANSI && ink.basic >= 0:
			codes = append(codes, termenv.ANSIColor(ink.basic).Sequence(false))
		}
		if s&selected != 0 && rich && highlight != 0 {
			codes = append(codes, termenv.ANSI256Color(highlight).Sequence(true))
		}
		if len(codes) > 0 {
			p[s] = termenv.CSI + strings.Join(codes, ";") + "m"
		}
	}
	return &p
}

// paint writes a line with its escape sequences.
func (p *palette) paint(l line) string {
	var b strings.Builder
	current, last := "", plain
	for _, s := range l {
		// Between two tiles of one colour, a space needs no change of colour.
		if next := p[s.style]; next != current && (s.text != " " || s.style != plain || last&(inverse|selected) != 0) {
			last = s.style
			if current != "" {
				b.WriteString(ansi.ResetStyle)
			}
			b.WriteString(next)
			current = next
		}
		b.WriteString(s.text)
	}
	if current != "" {
		b.WriteString(ansi.ResetStyle)
	}
	return b.String()
}

// backgroundReply picks the terminal's answer about its background out of the keys, as which
// Bubble Tea delivers it. However late it comes, none of it is taken for a command.
type backgroundReply struct {
	open bool
	text string
}

// take reports whether key belonged to the reply, and the theme once that is complete.
func (r *backgroundReply) take(key tea.KeyMsg) (taken bool, theme Theme) {
	const prefix, longest = "11;rgb", len("11;rgba:ffff/ffff/ffff/ffff")
	name, text := key.String(), r.text+string(key.Runes)
	switch {
	case name == "alt+]":
		*r = backgroundReply{open: true}
		return true, ""
	case !r.open:
		return false, ""
	case name == "ctrl+g" || name == `alt+\`:
		r.open = false
		var red, green, blue int
		_, value, _ := strings.Cut(r.text, ":")
		parts := strings.Split(value, "/")
		if _, err := fmt.Sscanf(value, "%x/%x/%x", &red, &green, &blue); err != nil {
			return true, ""
		}
		if full := 1 << (4 * len(parts[0])); 3*red+6*green+blue > 5*full {
			return true, Light
		}
		return true, Dark
	case key.Type == tea.KeyRunes && len(text) <= longest && (strings.HasPrefix(text, prefix) || strings.HasPrefix(prefix, text)):
		r.text = text
		return true, ""
	}
	r.open = false
	return false, ""
}
