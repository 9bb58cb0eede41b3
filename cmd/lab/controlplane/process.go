package controlplane

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// stopGrace is how long Stop waits before it kills.
const stopGrace = 20 * time.Second

// Process is a child that does not outlive this program, however it ends.
type Process struct {
	Name string
	// LogPath is the file that takes its standard output and error.
	LogPath string

	cmd  *exec.Cmd
	done chan struct{}
}

// Command prepares a program with a scratch home and none of the caller's
// environment but PATH, so that it finds no credential, proxy or kubeconfig of the user's.
func (cp *ControlPlane) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = cp.Dir, []string{"HOME=" + cp.Dir, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// Spawn starts cmd, which comes from Command, in the background. It stops with the control plane.
func (cp *ControlPlane) Spawn(name string, cmd *exec.Cmd) (*Process, error) {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	p := &Process{Name: name, LogPath: filepath.Join(cp.Dir, fmt.Sprintf("%d-%s.log", len(cp.processes), name)), cmd: cmd, done: make(chan struct{})}
	log, err := os.Create(p.LogPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	disarm, err := onOurDeath(`kill -KILL "$1"`, strconv.Itoa(p.PID()))
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ExitCode reports it
		disarm()
		close(p.done)
	}()
	cp.processes = append(cp.processes, p)
	return p, nil
}

// onOurDeath has a shell run script, with arg as $1, if this program ends
// before it calls disarm. The shell learns of that from its closed input,
// which works after SIGKILL too, and on systems without PR_SET_PDEATHSIG.
func onOurDeath(script, arg string) (disarm func(), err error) {
	guard := exec.Command("sh", "-c", `trap '' INT TERM HUP; read -r _ || { `+script+`; }`, "guard", arg)
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	return func() {
		_, _ = io.WriteString(lifeline, "\n")
		_ = guard.Wait()
	}, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for the process to end. It is -1 after a signal.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process as a crash would, and waits for it.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Stop asks the process to end, and waits for it.
func (p *Process) Stop() {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(stopGrace):
		p.Kill()
	}
}

// Log returns what the process has written so far.
func (p *Process) Log() string {
	data, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// Tail returns the last lines of Log.
func (p *Process) Tail(lines int) string {
	all := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// Await polls until ready returns nil. It gives up if the process ends first, or after two minutes.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return fmt.Errorf("%s exited with status %d:\n%s", p.Name, p.ExitCode(), p.Tail(15))
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", p.Name, err, p.Tail(15))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// FreePorts returns n different loopback ports that nothing listens on.
func FreePorts(n int) ([]string, error) {
	var ports []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		ports = append(ports, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
