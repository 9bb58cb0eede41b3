package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/cmd/lab/tmux"
	"github.com/joiner-aks/joiner/engine/timing"
)

const columns, rows = 200, 50

// A console says how to start a program on its list of pods, and how to read its screen.
type console struct {
	command []string
	// toPods is pressed once the screen matches ready.
	ready  string
	toPods []string
	// all matches a screen with every pod; filtered, with the filter's text for %s, one with 50.
	all, filtered string
}

type result struct {
	complete, filter          time.Duration
	residentMB, peakMB, cores float64
}

func measure(ctx context.Context, env []string, c console) (r result, err error) {
	fmt.Fprintln(os.Stderr, "measuring", c.command[0])
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute+*rest)
	defer cancel()
	// The control plane is still digesting the load, or the last console, and shares these cores.
	if err := timing.Sleep(ctx, *rest); err != nil {
		return r, err
	}
	start := time.Now()
	pane, err := tmux.Start(columns, rows, env, c.command...)
	if err != nil {
		return r, err
	}
	defer pane.Close()
	press := func(until string, keys ...string) error {
		if err := pane.Keys(keys...); err != nil {
			return err
		}
		return pane.Await(ctx, until)
	}
	if err := pane.Await(ctx, c.ready); err != nil {
		return r, err
	}
	if err := press(c.all, c.toPods...); err != nil {
		return r, err
	}
	r.complete = time.Since(start)

	pid, err := pane.Number("pane_pid")
	if err != nil {
		return r, err
	}
	// The work of starting up trails off for a while after the rows appear.
	if err := timing.Sleep(ctx, *rest/3); err != nil {
		return r, err
	}
	before, err := readUsage(pid)
	if err != nil {
		return r, err
	}
	if err := timing.Sleep(ctx, *rest); err != nil {
		return r, err
	}
	after, err := readUsage(pid)
	if err != nil {
		return r, err
	}
	r.cores, r.residentMB, r.peakMB = (after.cpuSeconds-before.cpuSeconds)/rest.Seconds(), after.residentMB, after.peakMB

	var took []time.Duration
	for _, name := range []string{"service-001", "service-002", "service-003"} {
		start := time.Now()
		if err := press(fmt.Sprintf(c.filtered, name), "/", name, "Enter"); err != nil {
			return r, err
		}
		took = append(took, time.Since(start))
		if err := press(c.all, "Escape"); err != nil {
			return r, err
		}
	}
	slices.Sort(took)
	r.filter = took[1]
	return r, nil
}

type usage struct{ cpuSeconds, residentMB, peakMB float64 }

func readUsage(pid int) (u usage, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return u, err
	}
	// User and system time are the 12th and 13th fields after the name, in hundredths of a second.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system float64
	if _, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system); err != nil {
		return u, err
	}
	u.cpuSeconds = (user + system) / 100
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return u, err
	}
	for name, into := range map[string]*float64{"VmRSS:": &u.residentMB, "VmHWM:": &u.peakMB} {
		_, value, _ := strings.Cut(string(status), name)
		if _, err := fmt.Sscan(value, into); err != nil {
			return u, fmt.Errorf("read %s of process %d: %w", name, pid, err)
		}
		*into *= 1024 / 1e6
	}
	return u, nil
}
