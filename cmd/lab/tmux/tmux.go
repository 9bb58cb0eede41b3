// Package tmux runs a program in a tmux server of its own, to press keys and read the screen as a user would.
package tmux

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Pane is the one pane of a private server. It outlives its program, until Close.
type Pane struct{ dir string }

// Start runs a command, with a scratch home and none of the caller's environment but PATH and env.
func Start(width, height int, env []string, command ...string) (*Pane, error) {
	dir, err := os.MkdirTemp("", "tmux")
	if err != nil {
		return nil, err
	}
	p := &Pane{dir}
	args := []string{"set", "-g", "status", "off", ";", "set", "-g", "remain-on-exit", "on", ";", "set", "-g", "default-terminal", "tmux-256color", ";",
		"new-session", "-d", "-x", strconv.Itoa(width), "-y", strconv.Itoa(height), "env"}
	if _, err := p.tmux(append(append(args, env...), command...)...); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Pane) tmux(args ...string) (string, error) {
	cmd := exec.Command("tmux", append([]string{"-u", "-f", os.DevNull, "-S", filepath.Join(p.dir, "socket")}, args...)...)
	cmd.Dir, cmd.Env = p.dir, []string{"HOME=" + p.dir, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("tmux %s: %w: %s", args[0], err, out)
	}
	return string(out), nil
}

// Close ends the server and its program.
func (p *Pane) Close() {
	_, _ = p.tmux("kill-server") // fails only if there is none
	_ = os.RemoveAll(p.dir)
}

// Keys presses keys by tmux's names, such as Enter or C-c, and types any other word.
func (p *Pane) Keys(keys ...string) error {
	_, err := p.tmux(append([]string{"send-keys", "--"}, keys...)...)
	return err
}

// Resize changes the size of the terminal.
func (p *Pane) Resize(width, height int) error {
	_, err := p.tmux("resize-window", "-x", strconv.Itoa(width), "-y", strconv.Itoa(height))
	return err
}

// Screen returns the text on screen.
func (p *Pane) Screen() (string, error) { return p.tmux("capture-pane", "-p") }

// Colours returns the screen with its escape sequences.
func (p *Pane) Colours() (string, error) { return p.tmux("capture-pane", "-p", "-e", "-N") }

// Number returns one of tmux's numeric variables, such as pane_pid or alternate_on.
func (p *Pane) Number(variable string) (int, error) {
	out, err := p.tmux("display-message", "-p", "#{"+variable+"}")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(out))
}

// Await returns once the screen matches a regular expression. It looks as often as it can at
// first, then at a fiftieth of the time gone by, so that timing a program does not slow it.
func (p *Pane) Await(ctx context.Context, pattern string) error {
	want, start := regexp.MustCompile(pattern), time.Now()
	for {
		screen, err := p.Screen()
		if err != nil || want.MatchString(screen) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %q: %w; the screen shows:\n%s", pattern, ctx.Err(), screen)
		case <-time.After(time.Since(start) / 50):
		}
	}
}
