package tui

import (
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/vt"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/joiner-aks/joiner/engine/view"
)

// terminal runs the whole program on a virtual terminal, which also answers its queries.
type terminal struct {
	mu      sync.Mutex
	screen  *vt.Emulator
	written int
	ended   chan error
}

func (term *terminal) Write(p []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	term.written += len(p)
	return term.screen.Write(p)
}

// look returns what is on the screen, and how many bytes have been written to it.
func (term *terminal) look() (screen string, written int) {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.String(), term.written
}

func (term *terminal) onAltScreen() bool {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.IsAltScreen()
}

func startTerminal(ctx context.Context, t *testing.T, src view.Source) *terminal {
	term := &terminal{screen: vt.NewEmulator(80, 24), ended: make(chan error, 1)}
	go func() { term.ended <- Run(ctx, src, Options{Input: term.screen, Output: term}) }()
	t.Cleanup(func() {
		_ = term.screen.InputPipe().(io.Closer).Close()
		time.Sleep(ageTick)
	})
	term.wait()
	return term
}

func (term *terminal) wait() {
	time.Sleep(200 * time.Millisecond)
	synctest.Wait()
}

func TestTheProgramFollowsTheEngineAndRestsWithIt(t *testing.T) {
	t.Setenv("TERM", "xterm-256color")
	synctest.Test(t, func(t *testing.T) {
		e := newEngine(busyCluster())
		ctx, cancel := context.WithCancel(t.Context())
		term := startTerminal(ctx, t, e)
		term.screen.SendText("ay")
		term.wait()
		if screen, _ := term.look(); !strings.Contains(screen, "7 pending") || len(e.done) != 1 {
			t.Fatalf("a and y did %v:\n%s", e.done, screen)
		}
		e.publish(&view.View{})
		term.wait()
		if screen, _ := term.look(); !strings.Contains(screen, "0 pending") {
			t.Errorf("the new View is not shown:\n%s", screen)
		}
		time.Sleep(time.Minute)
		term.wait()
		_, before := term.look()
		time.Sleep(time.Minute)
		term.wait()
		if _, after := term.look(); after != before {
			t.Errorf("a console at rest wrote %d bytes", after-before)
		}
		cancel()
		if err := <-term.ended; err != nil || term.onAltScreen() {
			t.Errorf("after its context ended: error %v, alternate screen %v", err, term.onAltScreen())
		}
	})
}

type panicking struct{ *engine }

func (panicking) Do(context.Context, view.Intent) (string, error) { panic("staged by the test") }

func TestAPanicRestoresTheTerminal(t *testing.T) {
	// Bubble Tea prints the trace itself.
	trace, err := os.Create(t.TempDir() + "/trace")
	if err != nil {
		t.Fatal(err)
	}
	defer trace.Close()
	defer func(stdout, stderr *os.File) { os.Stdout, os.Stderr = stdout, stderr }(os.Stdout, os.Stderr)
	os.Stdout, os.Stderr = trace, trace
	synctest.Test(t, func(t *testing.T) {
		term := startTerminal(t.Context(), t, panicking{newEngine(busyCluster())})
		was := term.onAltScreen()
		term.screen.SendText("ay")
		if err := <-term.ended; err == nil || !was || term.onAltScreen() {
			t.Errorf("error %v; alternate screen before %v, after %v", err, was, term.onAltScreen())
		}
	})
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		term := startTerminal(ctx, t, newEngine(busyCluster()))
		was := term.onAltScreen()
		func() {
			defer func() {
				if crashed := recover() != nil; !crashed || !was || term.onAltScreen() {
					t.Errorf("in the engine: crashed %v; alternate screen before %v, after %v", crashed, was, term.onAltScreen())
				}
			}()
			defer utilruntime.HandleCrash()
			panic("staged by the test")
		}()
		cancel()
		<-term.ended
	})
}
