package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/cmd/lab/tmux"
)

// A consoleAction is timed from its key until the screen matches done. The keys before lead up
// to it, each pair being some keys and what the screen then matches; those after go back.
type consoleAction struct {
	what      string
	before    [][2]string
	key, done string
	after     [][2]string
}

var (
	pause    = [][2]string{{"p", `Pause \(y\)`}, {"y", "PAUSED"}}
	resume   = [][2]string{{"p", `Resume \(y\)`}, {"y", "resumed everything"}}
	pick     = [][2]string{{"3", `\[3:Proposals\]`}, {"/ C-u ID Enter", "› ID"}}
	nodesTab = [2]string{"5", `\[5:Nodes\]`}
	back     = [][2]string{{"Escape", `NAME.*STATUS`}}
)

var consoleActions = []consoleAction{
	{what: "approve", before: append(pick, [2]string{"a", "Approve ID"}), key: "y", done: "approved ID"},
	{what: "reject", before: append(pick, [2]string{"x", "Reject ID"}), key: "y", done: "rejected ID"},
	{what: "pause", before: pause[:1], key: "y", done: "PAUSED", after: resume},
	{what: "resume", before: append(pause, resume[0]), key: "y", done: "resumed everything"},
	{what: "set the mode", before: [][2]string{{"m", `Set \(y\)`}}, key: "y", done: "set the preset", after: append(pause, resume...)},
	{what: "preview forcing a node out", before: [][2]string{nodesTab, {"G", "› aks-default"}}, key: "f", done: "Skips", after: back},
	{what: "explain a node", before: [][2]string{nodesTab}, key: "d", done: "It is Ready", after: back},
	{what: "show a node's YAML", before: [][2]string{nodesTab}, key: "y", done: "apiVersion", after: back},
}

func (b *bench) timeConsole(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	pane, err := tmux.Start(200, 50, b.env, b.Joiner)
	if err != nil {
		return err
	}
	defer pane.Close()
	var id string
	press := func(steps ...[2]string) error {
		for _, step := range steps {
			if err := pane.Keys(strings.Fields(strings.ReplaceAll(step[0], "ID", id))...); err != nil {
				return err
			}
			if err := pane.Await(ctx, strings.ReplaceAll(step[1], "ID", id)); err != nil {
				return err
			}
		}
		return nil
	}
	if err := pane.Await(ctx, `\d+ pending`); err != nil {
		return err
	}
	for _, a := range consoleActions {
		if err := b.record("console: "+a.what, func() (took time.Duration, err error) {
			if id, err = b.propose(ctx); err != nil {
				return 0, err
			}
			time.Sleep(time.Second) // an operator's pace, which the console's guard against slips expects
			if err := press(a.before...); err != nil {
				return 0, err
			}
			began := time.Now()
			if err := press([2]string{a.key, a.done}); err != nil {
				return 0, err
			}
			took = time.Since(began)
			return took, press(a.after...)
		}); err != nil {
			return fmt.Errorf("%s: %w", a.what, err)
		}
	}
	return nil
}
