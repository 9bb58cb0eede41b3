// Command picture plays the demo in tmux and saves the real console as docs/console.svg.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/tmux"
)

const columns, rows = 110, 40

// script leads to a screen with a history behind it and a decision before it.
var script = []struct{ await, keys string }{
	{`Standard_\w+`, "a y"},
	{`\b0 pending`, ":inflate Space 21 Enter"},
	{`◆ waiting.* for \d+ pods`, "a y"},
	{`\b0 pending`, ":inflate Space 28 Enter"},
	{`◆ waiting.* for \d+ pods`, ""},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "picture:", err)
		os.Exit(1)
	}
}

func run() error {
	joiner, err := controlplane.Build("cmd/joiner")
	if err != nil {
		return err
	}
	root, err := controlplane.Root()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	pane, err := tmux.Start(columns, rows, nil, joiner, "demo", "--inflate", "6", "--theme", "dark")
	if err != nil {
		return err
	}
	defer pane.Close()
	for _, step := range script {
		if err := pane.Await(ctx, step.await); err != nil {
			return err
		}
		// The plots need some time to have a shape.
		time.Sleep(6 * time.Second)
		if err := pane.Keys(strings.Fields(step.keys)...); err != nil {
			return err
		}
	}
	screen, err := pane.Colours()
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(root, "docs", "console.svg"), []byte(svg(screen)), 0o644)
}
