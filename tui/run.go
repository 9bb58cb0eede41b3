// Package tui is joiner's console. It draws a view.View and sends view.Intents, and knows
// nothing else of the engine: every guard lives there, and the console only mirrors it.
package tui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync/atomic"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/muesli/termenv"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/tui/internal/quiet"
)

// onScreen is the program that has the terminal, if any.
var onScreen atomic.Pointer[tea.Program]

func init() {
	quiet.Restore()
	// Bubble Tea catches panics in its own goroutines. Those of the engine and of client-go
	// pass through HandleCrash, and the terminal must be back before their trace is printed.
	utilruntime.PanicHandlers = append(utilruntime.PanicHandlers, func(context.Context, any) {
		if program := onScreen.Swap(nil); program != nil {
			_ = program.ReleaseTerminal() // the process is about to end either way
		}
	})
}

// Options adjusts the console. The zero value suits a terminal.
type Options struct {
	Theme Theme
	// Bell rings when a proposal starts to wait.
	Bell bool
	// Contexts lists what :ctx offers. Switch connects to one of them, and stops the
	// previous Source if it succeeds. Its context lasts until Run returns.
	Contexts []string
	Switch   func(ctx context.Context, name string) (view.Source, error)
	// Input and Output default to the terminal. Output must allow concurrent writes.
	Input  io.Reader
	Output io.Writer
	// Width and Height are the size of an Output that is no terminal: 80 by 24 if unset.
	Width, Height int
}

// Run shows the console until the operator quits or ctx ends, and restores the terminal.
// The caller turns signals into the end of ctx.
func Run(ctx context.Context, src view.Source, opts Options) error {
	if opts.Output == nil {
		opts.Output = os.Stdout
	}
	work, cancel := context.WithCancel(ctx)
	profile := termenv.NewOutput(opts.Output, termenv.WithTTY(true)).EnvColorProfile()
	m := newModel(work, src, opts, profile)
	defer m.switches.Wait()
	defer cancel()
	// The Windows console delivers a terminal's reply as separate key presses.
	m.askBackground = opts.Theme != Light && opts.Theme != Dark && profile != termenv.Ascii && runtime.GOOS != "windows"

	options := []tea.ProgramOption{tea.WithAltScreen(), tea.WithoutSignalHandler(), tea.WithOutput(opts.Output)}
	if opts.Input != nil {
		options = append(options, tea.WithInput(opts.Input))
	}
	// Quitting, unlike tea.WithContext, waits for the input reader before it restores the terminal.
	program := tea.NewProgram(m, options...)
	defer context.AfterFunc(ctx, program.Quit)()
	onScreen.Store(program)
	defer onScreen.Store(nil)
	_, err := program.Run()
	switch {
	case errors.Is(err, tea.ErrProgramPanic):
		return errors.New("the console crashed; please report the trace above")
	case err != nil && ctx.Err() == nil:
		return fmt.Errorf("cannot run the console: %w", err)
	}
	return nil
}
