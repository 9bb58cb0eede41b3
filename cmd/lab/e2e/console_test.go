//go:build e2e

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/cmd/lab/tmux"
)

// consoleUser sits at the real binary in tmux.
type consoleUser struct {
	t       *testing.T
	pane    *tmux.Pane
	pidFile string
}

// startDemo runs the demo from a shell, which looks at the terminal afterwards.
func startDemo(t *testing.T) consoleUser {
	joiner, err := controlplane.Build("cmd/joiner")
	u := consoleUser{t: t, pidFile: filepath.Join(t.TempDir(), "pid")}
	u.must(err)
	const script = `before=$(stty -g)
sh -c 'echo $$ >"$1"; exec "$0" demo --inflate 6' "$0" "$1"
echo "exit $?"; [ "$(stty -g)" = "$before" ] && echo "modes restored" || echo "modes changed"; read -r _`
	u.pane, err = tmux.Start(80, 24, nil, "sh", "-c", script, joiner, u.pidFile)
	u.must(err)
	t.Cleanup(u.pane.Close)
	u.sees(`(?s)\b6 pending.*Standard_\w+`)
	return u
}

func (u consoleUser) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

func (u consoleUser) sees(pattern string) {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	defer cancel()
	u.must(u.pane.Await(ctx, pattern))
}

func (u consoleUser) presses(keys, thenSees string) {
	u.t.Helper()
	u.must(u.pane.Keys(strings.Fields(keys)...))
	u.sees(thenSees)
}

// hasTheTerminalBack also checks that nothing, such as a log line, was left on it.
func (u consoleUser) hasTheTerminalBack() {
	u.t.Helper()
	u.sees(`modes \w+`)
	screen, err := u.pane.Screen()
	u.must(err)
	alternate, err := u.pane.Number("alternate_on")
	u.must(err)
	cursor, err := u.pane.Number("cursor_flag")
	u.must(err)
	if strings.TrimSpace(screen) != "exit 0\nmodes restored" || alternate != 0 || cursor != 1 {
		u.t.Errorf("alternate screen %d, cursor %d:\n%s", alternate, cursor, screen)
	}
}

func TestConsoleWalksThroughTheDemoInTmux(t *testing.T) {
	u := startDemo(t)
	u.presses("p", `Cancel`)
	u.presses("y", `(?s)PAUSED.*6 pods for`)
	u.presses("p y", `◆ waiting`)
	u.presses("a y", `\b0 pending`)
	u.presses("4", `default-\w+ +● Ready +Standard_`)
	u.must(u.pane.Resize(40, 10))
	u.sees(`too small`)
	u.must(u.pane.Resize(200, 50))
	u.sees(`0:History`)
	u.presses("0", `(?s)0:History.*approved`)
	u.presses("+++", `\b9\b.*replicas|inflate.*\b9\b`)
	u.must(u.pane.Keys("q"))
	u.hasTheTerminalBack()
}

func TestConsoleInstallsPausesAndCleansUpOnARealCluster(t *testing.T) {
	l := Start(t, rig.Options{NoOwnCRDs: true, NoEmulator: true})
	// A shell reports the exit, since tmux 3.3 now and then misses the end of a pane's program.
	pane, err := tmux.Start(80, 24, []string{"KUBECONFIG=" + l.Kubeconfig(controlplane.Admin)}, "sh", "-c", `"$0"; echo "exit $?"; read -r _`, l.Joiner)
	l.Must(err)
	t.Cleanup(pane.Close)
	u, admin := consoleUser{t: t, pane: pane}, l.As(controlplane.Admin)
	u.sees(`\b0 pending`)
	u.presses("p", `Install joiner's two CRDs`)
	u.presses("y", `(?s)Warning +No joiner leads.*Pauses +everything`) // a y before the warning shows is refused
	u.presses("y", `PAUSED +everything, until resumed, by admin`)
	u.presses("++", `(?s)Scale inflate on `+controlplane.Context+`.*0 → 2`)
	u.presses("y", `\b2 pending`)
	u.presses("q", `clean up`)
	u.presses("y", `exit 0`)
	if left := admin.Kubectl("get", "deployment", "inflate", "--output=jsonpath={.spec.replicas}"); left != "0" {
		t.Errorf("inflate has %s replicas after the clean-up", left)
	}
}

func TestConsoleRestoresTheTerminalAfterASignal(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			u := startDemo(t)
			written, err := os.ReadFile(u.pidFile)
			u.must(err)
			pid, err := strconv.Atoi(strings.TrimSpace(string(written)))
			u.must(err)
			process, err := os.FindProcess(pid)
			u.must(err)
			u.must(process.Signal(signal))
			u.hasTheTerminalBack()
		})
	}
}

// tmux answers queries, so this takes a bare pseudo-terminal. The query that stalls a
// program is the one for the cursor's position, which ends a wait for the background colour.
func TestConsoleNeverWaitsForASilentTerminal(t *testing.T) {
	joiner, err := controlplane.Build("cmd/joiner")
	if err != nil {
		t.Fatal(err)
	}
	for arg, want := range map[string]string{"--help": "Usage:", "demo": " pending"} {
		t.Run(arg, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			cmd := exec.CommandContext(ctx, joiner, arg)
			cmd.Env = []string{"TERM=xterm-256color", "HOME=" + t.TempDir()}
			start := time.Now()
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 80, Rows: 24})
			if err != nil {
				cancel()
				t.Fatal(err)
			}
			defer terminal.Close()
			defer cmd.Wait() //nolint:errcheck // the console is killed
			defer cancel()
			var seen []byte
			for chunk := make([]byte, 4096); !strings.Contains(string(seen), want); {
				n, err := terminal.Read(chunk)
				if seen = append(seen, chunk[:n]...); err != nil {
					t.Fatalf("%v before %q: %q", err, want, seen)
				}
			}
			t.Logf("%q after %v", want, time.Since(start).Round(time.Millisecond))
			if strings.Contains(string(seen), "\x1b[6n") {
				t.Errorf("joiner %s waited for the terminal: %q", arg, seen)
			}
		})
	}
}
