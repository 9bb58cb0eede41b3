package tui

import (
	"fmt"
	"strings"
	"testing"
)

// keyReference returns docs/keys.md, written from the tables that the console itself runs on.
func keyReference() string {
	var b strings.Builder
	code := func(names ...string) string {
		return "`" + strings.ReplaceAll(strings.Join(names, "` `"), "|", `\|`) + "`"
	}
	b.WriteString(`# Keys

<!-- Generated from the key map by ` + "`go test ./tui -update`" + `. -->

In the console, ` + "`?`" + ` shows this list, with the reason beside any key that does nothing in the current view.

## Views

| Key | Command | Shows |
|---|---|---|
`)
	for i, t := range newTabs() {
		names := append([]string{strings.ToLower(t.name)}, t.aliases...)
		fmt.Fprintf(&b, "| `%d` | %s | %s |\n", (i+1)%10, code(strings.Fields(":"+strings.Join(names, " :"))...), t.help)
	}
	b.WriteString("\nA filter may follow the name, as in `:pods -l app=web`.\n")
	group := ""
	for _, k := range keyMap() {
		if k.group != group {
			group = k.group
			fmt.Fprintf(&b, "\n## %s\n\n| Key | Does |\n|---|---|\n", group)
		}
		fmt.Fprintf(&b, "| %s | %s |\n", code(strings.Fields(k.name())...), k.help)
	}
	b.WriteString("\n## Commands\n\n| Command | Does |\n|---|---|\n")
	for _, c := range commands() {
		fmt.Fprintf(&b, "| %s | %s |\n", code(strings.TrimSpace(":"+c.names[0]+" "+c.args)), c.help)
	}
	b.WriteString(strings.ReplaceAll(`
## Dialogs

On a real cluster every change goes through a dialog. It names the cluster, opens on Cancel, and answers for
the revision that it opened with.

| Key | Does |
|---|---|
| 'y' | Confirm, unless you are typing in a field |
| 'esc' 'n' | Cancel |
| '↑' '↓' 'tab' | Move among the fields and buttons |
| '←' '→' | Change a choice |
| 'enter' | Press the button, or leave the field |
| 'ctrl+f' 'ctrl+b' | Scroll |

Going past a PodDisruptionBudget or 'do-not-disrupt' takes the typed word '`+overrideWord+`'. If the selected row
vanishes, the keys that act are refused for a second, so that none lands on its neighbour.
`, "'", "`"))
	return b.String()
}

func TestKeyReferenceIsCurrent(t *testing.T) { golden(t, "../docs/keys.md", keyReference()) }

func TestNoKeyHasTwoMeanings(t *testing.T) {
	// k9s deletes, kills, uncordons and drains with these.
	seen := map[string]bool{"ctrl+d": true, "ctrl+k": true, "u": true, "r": true}
	for _, b := range keyMap() {
		for _, key := range b.keys {
			if seen[key] {
				t.Errorf("%q (%s) already means something else", key, b.help)
			}
			seen[key] = true
		}
	}
}
